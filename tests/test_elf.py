"""The ELF reader against pyelftools' symbol parsing, and against damage."""

import io
import random
import subprocess
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from abisolve.facts.store.codec import pack_object, unpack_object
from abisolve.facts.store.database import Database
from abisolve.formats.binary.elf.dynamic_tables import read_object
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.model.errors import CorruptError
from abisolve.model.symbols import WEAK
from kit.native import library, module
from kit.wheels import wheel

VERSIONED = library("libv.so.1", "f g", "getpid", script="V1 { f; }; V2 { g; };")


def samples():
    yield "versioned", VERSIONED
    yield "no exports", library(uses="absent", weak="maybe")
    yield "old hash table", library("libs.so", "f g", "h", flags=["-Wl,--hash-style=sysv"])
    yield "stripped", module(uses="f", needs=[VERSIONED], flags=["-s"])
    for name in ("libc.so.6", "libstdc++.so.6"):
        path = subprocess.run(["c++", f"-print-file-name={name}"], capture_output=True, text=True).stdout.strip()
        yield name, Path(path).read_bytes()


@pytest.mark.parametrize("data", [pytest.param(data, id=name) for name, data in samples()])
def test_symbols_are_those_that_readelf_and_pyelftools_see(data):
    facts = read_object(MemoryImage(data))
    Path("sample.so").write_bytes(data)
    listing = subprocess.run(["readelf", "-W", "--dyn-syms", "sample.so"], capture_output=True, text=True).stdout
    rows = [row for row in map(str.split, listing.splitlines()[3:]) if len(row) > 7 and row[4] != "LOCAL"]
    for table, undefined in ((facts.imports, True), (facts.exports, False)):
        # readelf leaves the version off the symbol that stands for a version node.
        nodes = {f"{node}@{node}": node for node in facts.version_definitions}
        expected = {(row[7].replace("@@", "@"), row[4] == "WEAK") for row in rows if (row[6] == "UND") == undefined}
        assert {(nodes.get(symbol, symbol), bool(mark & WEAK)) for symbol, mark in table.items()} == expected

    symbols = ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym").iter_symbols()
    names = {symbol.name for symbol in symbols if symbol["st_info"]["bind"] != "STB_LOCAL"}
    assert {symbol.partition("@")[0] for symbol in (*facts.exports, *facts.imports)} == names
    assert unpack_object(pack_object(facts)) == facts


def test_the_dynamic_section_needs_no_section_headers():
    data = bytearray(module(uses="f", needs=[VERSIONED], soname="_ext.so", runpath="$ORIGIN:/x", flags=["-zexecstack"]))
    data[0x28:0x30] = bytes(8)
    facts = read_object(MemoryImage(bytes(data)))
    assert (facts.soname, facts.runpath, facts.rpath, facts.modules) == ("_ext.so", ("$ORIGIN", "/x"), (), ("_ext",))
    assert facts.needed[0] == "libv.so.1"
    assert ("libv.so.1", "V1", False) in facts.version_needs
    assert facts.executable_stack
    assert not read_object(MemoryImage(VERSIONED)).executable_stack


def test_damage_gives_a_clear_error_or_facts_and_never_a_crash():
    rng, errors = random.Random(1), 0
    for _ in range(1500):
        data = bytearray(VERSIONED)
        for _ in range(rng.randint(1, 8)):
            data[rng.choice([rng.randrange(1500), rng.randrange(len(data))])] = rng.choice([0, 255, rng.randrange(256)])
        try:
            pack_object(
                read_object(MemoryImage(bytes(data[: rng.choice([None, None, None, rng.randrange(len(data))])])))
            )
        except CorruptError:
            errors += 1
    assert 300 < errors < 1500


def test_inspect_prints_the_contracts_keys(abisolve, index):
    dist = wheel("demo", files={"demo/lib/libv.so.1": VERSIONED, "demo/libv.so.1-gdb.py": ""})
    index.add(dist)
    for spelling in (dist.save(Path("dist")), index.file_url(dist), "demo==1.0"):
        (entry,) = abisolve("inspect", spelling, "--json").json["objects"]
        assert (entry["path"], entry["soname"], entry["needed"]) == ("demo/lib/libv.so.1", "libv.so.1", ["libc.so.6"])
        assert {"f@V1", "g@V2"} < set(entry["exports"])
        assert any(symbol.startswith("getpid@GLIBC_") for symbol in entry["imports"])
    assert "  soname   libv.so.1\n" in abisolve("inspect", "demo").out


def test_a_cached_value_that_was_damaged_counts_as_absent(tmp_path):
    packed = pack_object(read_object(MemoryImage(VERSIONED)))
    with closing(Database(tmp_path)) as database:
        for damaged in (packed[:-5] + bytes([packed[-5] ^ 1]) + packed[-4:], zlib.compress(b"x")):
            database.put("key", [("object", packed)])
            assert unpack_object(database.get("key", "object")).soname == "libv.so.1"
            database.query("UPDATE facts SET value = ?", damaged)
            assert unpack_object(database.get("key", "object")) is None
