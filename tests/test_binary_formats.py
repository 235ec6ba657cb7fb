"""What holds for Mach-O and PE alike: damage never crashes a reader, and a large file is read from its ends."""

import io
import random
import zipfile

import pytest

from abisolve.formats.archives.wheel import Wheel, read_objects
from kit import fuzz, macho, pe
from kit.wheels import wheel

pytestmark = [macho.needs_macho_tools, pe.needs_pe_tools]


class Source:
    def __init__(self, data):
        self.data, self.size, self.pages, self.requests = data, len(data), set(), 0

    def read(self, offset, size):
        self.prefetch(offset, size)
        return self.data[offset : offset + size]

    def prefetch(self, offset, size):
        pages = range(offset >> 12, (min(offset + size, self.size) >> 12) + 1)
        self.requests += not self.pages.issuperset(pages)
        self.pages.update(pages)


def objects_in(source):
    archive = Wheel(source)
    return dict(pair for batch in archive.batches(archive.listing().objects) for pair in read_objects(source, batch))


@pytest.mark.parametrize("sample", fuzz.SAMPLES)
def test_damage_gives_facts_or_a_clear_error_in_bounded_time_and_memory(sample):
    outcomes, seconds, memory = fuzz.fuzz(fuzz.SAMPLES[sample](), 1, 400)
    assert min(outcomes["facts"], outcomes["CorruptError"], outcomes["UnloadableError"]) > 10
    assert seconds < 5
    assert memory < 64 << 20


def test_a_file_is_read_by_its_magic_and_its_damage_is_graded():
    files = {
        "a/_ext.so": macho.module(),
        "a/Qt.framework/Versions/A/Qt": macho.library("@rpath/Qt"),
        "a/_ext.pyd": pe.module(),
        "a/link.dylib": "libreal.1.dylib",
        "a/cut.dll": pe.module()[:700],
    }
    found = objects_in(Source(wheel("a", files=files).data))
    kinds = [getattr(found[path], "damage", None) or found[path].format for path in files]
    assert kinds == ["macho", "macho", "pe", "not-elf", "unloadable"]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
@pytest.mark.parametrize(("kit", "name"), [(macho, "big.dylib"), (pe, "big.dll")])
def test_a_large_library_is_read_from_a_small_part_of_it(kit, name, method):
    filler = random.Random(0).randbytes(12 << 20).translate(bytes(value % 64 for value in range(256)))
    names = [f"{'long_' * 50}{number}" for number in range(3000)]
    code = f'const char filler[{len(filler)}] = "FILLER";'
    data = kit.library(name, " ".join(names), "absent" * (kit is macho), {"other": "absent"}, code=code)
    start = data.index(b"FILLER")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive:
        archive.writestr(name, data[:start] + filler + data[start + len(filler) :])
    source = Source(buffer.getvalue())
    found = objects_in(source)[name]
    assert (set(names) - set(found.exports), "absent" in found.imports) == (set(), True)
    assert len(source.pages) << 12 < source.size / 5
    assert source.requests < 20
