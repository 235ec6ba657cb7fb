"""The Mach-O reader against LLVM, and on what lld 14 cannot write."""

import re
import struct
from pathlib import Path

import pytest

from abisolve.formats.binary.macho import headers
from abisolve.formats.binary.macho.binds import Bind, opcode_binds
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.formats.binary.shared_object import read_object
from abisolve.model.errors import CorruptError, NotBinaryError, UnloadableError
from abisolve.model.symbols import NEED_SHIFT, PLACED, WEAK
from kit.macho import SYSTEM, library, module, needs_macho_tools, needs_tools, run_tool, universal

pytestmark = needs_macho_tools
CHAINED = sorted(Path(__file__).with_name("data").glob("chained/*.bundle"))
CORE = "@rpath/libcore.dylib"


def read(data):
    return read_object(MemoryImage(data))


def imports_of(found):
    """Each import's library, or None, and whether it is weak."""
    return {
        name: (found.needed[mark >> NEED_SHIFT] if mark & PLACED else None, bool(mark & WEAK))
        for name, mark in found.imports.items()
    }


def with_command(data, kind, change):
    """A thin file in which `change` has rewritten the first load command of a kind."""
    old = headers.read_headers(MemoryImage(data)).first(kind).data
    new = change(old)
    assert len(new) == len(old)
    return data.replace(old, new, 1)


def with_trie(data, trie):
    place = struct.pack("<II", len(data), len(trie))
    return with_command(data, headers.LC_DYLD_INFO_ONLY, lambda old: old[:40] + place) + trie


def sample(**more):
    many = {f"@loader_path/lib{number}.dylib": f"far{number}" for number in range(20)}
    return library(
        "@rpath/libsample.dylib",
        "f ff fg _ZN3c105ErrorD1Ev",
        "placed far19 looked_up",
        {CORE: "placed optional"} | many,
        weak="optional spare",
        weak_defines="overridable",
        weak_needs={"/opt/libspare.dylib": "spare"},
        rpath=["@loader_path/../lib", "/opt/lib"],
        code="extern int variable; int *pointer = &variable; __thread int per_thread;",
        **more,
    )


@needs_tools("llvm-nm", "llvm-objdump")
@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_the_facts_are_those_that_llvm_lists(arch):
    Path("sample").write_bytes(sample(arch=arch))
    found = read(sample(arch=arch))
    libraries = re.findall(
        r"^\t(\S+) \(.*?(, weak)?\)", run_tool("llvm-objdump", "-m", "--dylibs-used", "sample"), re.M
    )
    assert [found.soname, *found.needed] == [name for name, _ in libraries]
    assert list(found.weak_needed) == [name for name, weak in libraries if weak] == ["/opt/libspare.dylib"]
    assert list(found.rpath) == run_tool("llvm-objdump", "-m", "--rpaths", "sample").split()[1:]

    trie = re.findall(r"^0x\w+ +_(\S+)( \[weak_def)?", run_tool("llvm-objdump", "-m", "--exports-trie", "sample"), re.M)
    assert dict(found.exports.items()) == {name: WEAK * bool(weak) for name, weak in trie}
    assert {"overridable", "per_thread", "_ZN3c105ErrorD1Ev"} < set(found.exports)

    undefined = re.findall(r"(weak )?external _?(\S+) \((?:from (\S+)|dyn.*)\)", run_tool("llvm-nm", "-mu", "sample"))
    ours = {name: (path and Path(path).name.split(".")[0], weak) for name, (path, weak) in imports_of(found).items()}
    assert ours == {name: (short or None, bool(weak)) for weak, name, short in undefined}
    assert (ours["far19"], ours["optional"], ours["variable"]) == (("lib19", False), ("libcore", True), (None, False))


def test_a_module_is_a_bundle_that_looks_python_up():
    found = read(module("fast", minimum_os="14.2"))
    assert (found.format, found.machine, found.soname, found.modules) == ("macho", "aarch64", None, ("fast",))
    assert (found.minimum_os, found.has_flat_namespace) == ("14.2", False)
    assert imports_of(found) == {"PyModuleDef_Init": (None, False), "dyld_stub_binder": (SYSTEM, False)}


@pytest.mark.parametrize("version", ["10.9", "10.15.4", "11.0"])
def test_the_minimum_system_is_read_from_either_command(version):
    assert read(module(arch="x86_64", minimum_os=version)).minimum_os == version


def test_in_a_flat_namespace_no_import_is_placed_and_its_own_symbols_are_not_imports():
    found = read(library(CORE, uses="f", needs={"liba.dylib": "f"}, flat=True, code="int g(){} int h(){return g();}"))
    assert found.has_flat_namespace
    assert imports_of(found) == {"f": (None, False), "dyld_stub_binder": (None, False)}


@pytest.mark.parametrize("path", CHAINED, ids=lambda path: path.stem)
def test_chained_fixups(path):
    """A weak definition is taken from any loaded file. It may be missed only if the linker found it in a package."""
    found = read(path.read_bytes())
    assert dict(found.exports.items()) == {"PyInit__ext": 0, "own": WEAK, "pointer": 0}
    assert imports_of(found) == {
        "placed": (CORE, False),
        "table": (CORE, False),
        "optional": (CORE, True),
        "looked_up": (None, False),
        "template": (None, False),
        "_Znwm": (None, True),
    }


def test_the_chained_samples_have_each_format_of_import():
    def import_format(data):
        offset, _ = headers.read_headers(MemoryImage(data)).first(headers.LC_DYLD_CHAINED_FIXUPS).unpack("II")
        return data[offset + 20]

    assert sorted(import_format(path.read_bytes()) for path in CHAINED) == [1, 2, 3]


def test_a_weak_lookup_is_optional_if_its_library_is_the_cxx_runtime_or_is_not_known():
    data = CHAINED[0].read_bytes()
    spoilt = with_command(data, headers.LC_SYMTAB, lambda old: old[:8] + b"\xff" * 16)
    assert imports_of(read(spoilt))["template"] == (None, True)
    bundled = data.replace(b"/usr/lib/libc++.1.dylib", b"@rpath/a/libc++.1.dylib")
    assert imports_of(read(bundled))["_Znwm"] == (None, True)


def test_a_file_with_only_a_symbol_table_gives_the_same_facts():
    old = with_command(sample(), headers.LC_DYLD_INFO_ONLY, lambda command: b"\x7f\0\0\0" + command[4:])
    assert read(old) == read(sample())


def test_a_symbol_that_nothing_binds_is_no_import():
    assert "unused" not in read(library(CORE, needs={"liba.dylib": "unused"}, flags=("-u", "_unused"))).imports


def test_re_exported_libraries_and_symbols():
    inner = library("@rpath/libinner.dylib", "f")
    assert read(library(CORE, reexports=[inner])).reexported == ("@rpath/libinner.dylib",)
    # The root has two edges. Each leads to a re-export from library 1, and the second renames it.
    trie = b"\0\2_f\0\x0a_g\0\x0f" + b"\3\x08\1\0\0" + b"\5\x08\1_h\0\0"
    found = read(with_trie(library(CORE, needs=[inner]), trie))
    assert list(found.exports) == ["f", "g"]
    assert found.forwards == {"f": ("@rpath/libinner.dylib", "f"), "g": ("@rpath/libinner.dylib", "h")}


def test_an_upward_library_keeps_its_place_among_the_ordinals():
    data = module(uses="f g", needs={"liba.dylib": "f", "libb.dylib": "g"})
    upward = struct.pack("<I", headers.LC_LOAD_UPWARD_DYLIB)
    assert read(with_command(data, headers.LC_LOAD_DYLIB, lambda old: upward + old[4:])) == read(data)


@pytest.mark.parametrize(("flags", "weak", "reexported"), [(0, (), ()), (1, ("a.dylib",), ()), (2, (), ("a.dylib",))])
def test_a_library_command_of_macos_15_has_flags(flags, weak, reexported):
    fields = struct.pack("<II8xI", 28, 0x1A741800, flags)
    data = library(CORE, needs=["....a.dylib"])
    found = read(with_command(data, headers.LC_LOAD_DYLIB, lambda old: old[:8] + fields + old[28:]))
    assert (found.needed[0], found.weak_needed, found.reexported) == ("a.dylib", weak, reexported)


def test_bind_opcodes_bind_with_the_ordinal_that_is_set_last():
    # The main executable's _a; _b is named and never bound; _c twice from library 300; after DONE, _d.
    stream = b"\x3f\x40_a\0\x90" + b"\x40_b\0" + b"\x41_c\0\x20\xac\x02\xc0\x02\x08" + b"\0" + b"\x11\x40_d\0\x90"
    assert opcode_binds(stream) == {Bind("a", -1, False), Bind("c", 300, True)}
    assert Bind("d", 1, False) in opcode_binds(stream, is_lazy=True)


def test_a_universal_file_is_its_arm64_slice_in_either_order():
    arm, intel = library(CORE, "neon"), library(CORE, "avx", arch="x86_64")
    data = universal(intel, arm)
    for one in (data, data[:8] + data[28:48] + data[8:28] + data[48:]):
        assert read(one) == read(arm)._replace(other_slices=(read(intel),))
        assert list(read(one).for_machine("x86_64").exports) == ["avx"]


def test_a_universal_header_can_have_64_bits():
    data = library(CORE, "f", arch="universal")
    table = b"".join(struct.pack(">IIQQI4x", *entry) for entry in struct.iter_unpack(">5I", data[8:48]))
    assert read(b"\xca\xfe\xba\xbf" + data[4:8] + table + data[72:]) == read(data)


def test_a_slice_that_no_target_runs_counts_only_if_it_is_alone():
    arm, intel = library(CORE, "f"), library(CORE, "f", arch="x86_64")
    apple_only = arm[:8] + struct.pack("<I", 0x80000002) + arm[12:]
    assert read(universal(apple_only, intel)) == read(intel)
    assert read(universal(apple_only)).machine == read(apple_only).machine == "arm64e"


def test_what_dyld_refuses_is_unloadable():
    data, both = module(), module(arch="universal")
    relocatable, debug = (data[:12] + bytes([kind]) + data[13:] for kind in (1, 10))
    static = both[:4096] + b"!<arch>\n".ljust(len(both) - 4096)
    for refused in (data[:20], data[:200], data[:-1], both[:5000], both[:4] + bytes(4), relocatable, debug, static):
        with pytest.raises(UnloadableError):
            read(refused)


def test_one_damaged_slice_does_not_say_that_the_other_is_refused():
    with pytest.raises(CorruptError, match="one of its slices") as caught:
        read(module(arch="universal")[:-100])
    assert not isinstance(caught.value, UnloadableError)


@pytest.mark.parametrize("data", [b"", b"libcore.1.dylib", b"\xca\xfe\xba\xbe\0\0\0\x34 a Java class"])
def test_other_files_are_no_binaries(data):
    with pytest.raises(NotBinaryError):
        read(data)


def test_a_trie_with_a_loop_or_with_endless_names_is_refused():
    with pytest.raises(CorruptError, match="not a tree"):
        read(with_trie(module(), b"\0\1a\0\5" + b"\0\1b\0\5"))

    def node(child):
        return b"\0\1" + b"x" * 94 + b"\0" + bytes([child & 127 | 128, child >> 7 & 127 | 128, child >> 14])

    with pytest.raises(CorruptError, match="many times longer"):
        read(with_trie(module(), b"".join(node(100 * number) for number in range(1, 5000)) + bytes(2)))


def test_one_long_name_cannot_be_imported_from_many_libraries():
    data = module(needs=[f"lib{number}.dylib" for number in range(60)])
    binds = b"\x40" + b"x" * 300_000 + b"\0" + b"".join(bytes([0x20, ordinal, 0x90]) for ordinal in range(1, 61))
    place = struct.pack("<II", len(data), len(binds))
    with pytest.raises(CorruptError, match="many times longer"):
        read(with_command(data, headers.LC_DYLD_INFO_ONLY, lambda old: old[:16] + place + old[24:]) + binds)
