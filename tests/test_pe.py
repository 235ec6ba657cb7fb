"""The PE reader against LLVM, and on what lld cannot write."""

import re
import struct
from pathlib import Path

import pytest

from abisolve.formats.binary.pe import headers
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.formats.binary.shared_object import read_object
from abisolve.model.errors import CorruptError, UnloadableError
from abisolve.model.symbols import NEED_SHIFT, PLACED
from kit.macho import needs_tools, run_tool
from kit.pe import library, module, needs_pe_tools

pytestmark = needs_pe_tools
MANGLED = "?toScalarType@TypeMeta@caffe2@@QEAA?AW4ScalarType@c10@@XZ"


def read(data):
    return read_object(MemoryImage(data))


def imports_of(found):
    assert all(mark & 0xF == PLACED for _, mark in found.imports.items())
    return {(found.needed[mark >> NEED_SHIFT], name) for name, mark in found.imports.items()}


def offset_of(data, address):
    sections = headers.read_headers(MemoryImage(data)).sections
    return next(part.offset + address - part.address for part in reversed(sections) if part.address <= address)


def table_offset(data, position):
    return offset_of(data, headers.read_headers(MemoryImage(data)).directories[position].address)


def patched(data, offset, layout, *values):
    changed = bytearray(data)
    struct.pack_into(layout, changed, offset, *values)
    return bytes(changed)


def with_directory(data, position, address, size):
    start = data.index(b"PE\0\0") + 24
    return patched(data, start + (112 if data[start + 1] == 2 else 96) + 8 * position, "<II", address, size)


def assembly(flags, arch):
    """A DLL with the header and the one import of a .NET assembly."""
    code = f'__attribute__((section(".clr"))) const unsigned header[18] = {{72, 0x50002, 0, 0, {flags}}};'
    data = library(needs={"mscoree.dll": "_CorDllMain"}, code=code, arch=arch)
    (section,) = (part for part in headers.read_headers(MemoryImage(data)).sections if part.name == ".clr")
    return with_directory(data, headers.CLR_HEADER, section.address, 72)


@needs_tools("llvm-readobj")
@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "i686"])
def test_the_facts_are_those_that_llvm_lists(arch):
    needs = {"c10.dll": f"{MANGLED} g #1", "KERNEL32.dll": "#1 #300"}
    data = module(defines=f"f {MANGLED}2 #12 #13", ordinals={"f": 7}, needs=needs, delayed={"cuda.dll": "h"}, arch=arch)
    Path("sample").write_bytes(data)
    found = read(data)
    assert (found.format, found.machine, found.soname, found.modules) == ("pe", arch, None, ("_ext",))

    listed = run_tool("llvm-readobj", "--coff-imports", "sample")
    blocks = re.findall(r"^Import \{\n  Name: (\S+)(.*?)^\}", listed, re.M | re.S)
    assert list(found.needed) == [dll for dll, _ in blocks]
    rows = [(dll, *row) for dll, block in blocks for row in re.findall(r"Symbol: (\S*) \((\d+)\)", block)]
    assert imports_of(found) == {(dll, name or f"#{number}") for dll, name, number in rows}
    assert {("c10.dll", "#1"), ("KERNEL32.dll", "#1"), ("c10.dll", MANGLED)} < imports_of(found)
    assert list(found.delayed) == re.findall(r"DelayImport \{\n  Name: (\S+)", listed) == ["cuda.dll"]

    listed = run_tool("llvm-readobj", "--coff-exports", "sample")
    rows = re.findall(r"Ordinal: (\d+)\n  Name: ?(\S*)\n  RVA: 0x[1-9A-F]", listed)
    assert list(found.exports) == sorted(name for _, name in rows if name)
    assert [int(number) for number, _ in rows] == [7, 12, 13, 14, 15]
    assert found.ordinals == ((7, 7), (12, 15))


def test_a_forwarder_is_known_by_its_name_and_by_its_ordinal():
    forwards = {"f": "python311.g", "#2": "other.#12", "h": "libx.1.dll.h", "k": "host.exe.k"}
    found = read(library(forwards=forwards, ordinals={"f": 1, "h": 3, "k": 4}))
    assert (list(found.exports), found.ordinals, found.needed) == (["f", "h", "k"], ((1, 4),), ())
    assert found.forwards == {
        **dict.fromkeys(["f", "#1"], ("python311.dll", "g")),
        "#2": ("other.dll", "#12"),
        **dict.fromkeys(["h", "#3"], ("libx.1.dll", "h")),
        **dict.fromkeys(["k", "#4"], ("host.exe", "k")),
    }


def test_a_dll_that_is_spelt_in_two_ways_is_needed_once():
    data = library(needs={"Core.dll": "f", "xore.DLL": "g"}, delayed={"yore.dll": "h"})
    found = read(data.replace(b"xore", b"CORE").replace(b"yore", b"core"))
    assert (found.needed, found.delayed) == (("Core.dll",), ())
    assert imports_of(found) == {("Core.dll", "f"), ("Core.dll", "g")}


def test_no_name_is_cut_and_no_export_is_dropped():
    names = [f"f{number}" for number in range(10_000)] + ["?long" + "x" * 20_000]
    found = read(library(defines=" ".join(names), needs={"a.dll": names[-1]}))
    assert (list(found.exports), list(found.imports)) == (sorted(names), names[-1:])


def test_imports_need_no_lookup_table_and_no_stated_size():
    data = module(needs={"a.dll": "f #2"})
    assert read(patched(data, table_offset(data, headers.IMPORTS), "<I", 0)) == read(data)
    address = headers.read_headers(MemoryImage(data)).directories[headers.IMPORTS].address
    assert read(with_directory(data, headers.IMPORTS, address, 0)) == read(data)


def test_a_dll_from_which_nothing_is_taken_is_not_needed():
    data = module(needs={"a.dll": "f"})
    (lookups,) = struct.unpack_from("<I", data, table_offset(data, headers.IMPORTS))
    assert read(patched(data, offset_of(data, lookups), "<Q", 0)).needed == ("python3.dll",)


def test_a_spoilt_delay_table_does_not_matter():
    assert read(with_directory(module(), headers.DELAY_IMPORTS, 0x7000_0000, 64)) == read(module())


@pytest.mark.parametrize("kind", ["resources", "any CPU"])
def test_a_dll_with_no_native_code_suits_every_machine(kind):
    found = read(assembly(1, "i686") if kind == "any CPU" else library(code="const int text = 1;", arch="i686"))
    for machine in ("x86_64", "aarch64", "i686"):
        assert (found.for_machine(machine).machine, found.for_machine(machine).needed) == (machine, ())


@pytest.mark.parametrize(
    ("flags", "arch", "needed"), [(3, "i686", ()), (1, "aarch64", ()), (0, "i686", ("mscoree.dll",))]
)
def test_an_assembly_for_one_machine_keeps_it(flags, arch, needed):
    found = read(assembly(flags, arch))
    assert (found.machine, found.other_slices, found.needed) == (arch, (), needed)


def test_what_windows_refuses_is_unloadable():
    data = module()
    start = data.index(b"PE\0\0")
    no_image, no_magic = patched(data, start + 22, "<H", 0x2000), patched(data, start + 24, "<H", 0)
    for refused in (b"MZ", data[:100], data[:400], data[:-512], data.replace(b"PE\0\0", b"NE\0\0"), no_image, no_magic):
        with pytest.raises(UnloadableError):
            read(refused)


def test_a_table_outside_the_sections_is_damage_of_unknown_effect():
    with pytest.raises(CorruptError, match="export table is in no section") as caught:
        read(with_directory(module(), headers.EXPORTS, 0x7000_0000, 64))
    assert not isinstance(caught.value, UnloadableError)


def test_many_entries_cannot_share_one_long_name():
    long = "z" * 100_000
    data = library(defines=" ".join([*(f"f{number}" for number in range(200)), long]))
    names = offset_of(data, *struct.unpack_from("<I", data, table_offset(data, headers.EXPORTS) + 32))
    (last,) = struct.unpack_from("<I", data, names + 4 * 200)
    with pytest.raises(CorruptError, match="many times longer"):
        read(patched(data, names, "<200I", *[last] * 200))
