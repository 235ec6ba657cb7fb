"""Reading parts of a zip gives what reading all of it gives."""

import io
import random
import zipfile
import zlib
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abisolve.formats.archives import deflate_ends
from abisolve.formats.archives.deflate_ends import Inflater, TwoEndedImage
from abisolve.formats.archives.wheel import Wheel, read_objects
from abisolve.model.errors import CorruptError
from kit.native import library
from kit.wheels import wheel


class Bytes:
    def __init__(self, data):
        self.data, self.size, self.touched = data, len(data), set()

    def read(self, offset, size):
        self.prefetch(offset, size)
        return self.data[offset : offset + size]

    def prefetch(self, offset, size):
        self.touched.update(range(offset >> 12, (min(offset + size, self.size) >> 12) + 1))


def mixture(rng, size):
    """Text, noise that deflate stores as it is, runs of zeros, and copies from far back."""
    words = [rng.randbytes(rng.randint(2, 12)) for _ in range(300)]
    data = bytearray()
    while len(data) < size:
        length = rng.randint(1, size // 12)
        kind = rng.choice("tttnzc")
        if kind == "t":
            data += b"".join(rng.choices(words, k=length // 7))
        else:
            data += {"n": rng.randbytes(length), "z": bytes(length), "c": data[-30_000:]}[kind]
    return bytes(data)


def deflated(data, level=6, memory=8):
    packer = zlib.compressobj(level, wbits=-15, memLevel=memory)
    return packer.compress(data) + packer.flush()


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), level=st.sampled_from([1, 6, 9]), memory=st.integers(2, 9))
def test_a_tail_gives_exact_bytes_or_none(seed, level, memory):
    rng = random.Random(seed)
    data = mixture(rng, 400_000)
    stream = deflated(data, level, memory)
    entered = deflate_ends.tail_from(Bytes(stream), rng.randrange(len(stream) // 2), len(stream), len(data))
    for offset in range(0, len(data), 997) if entered else ():
        assert entered.read(offset, min(200, len(data) - offset)) in (None, data[offset : offset + 200])


def test_a_block_is_entered_at_every_bit_offset():
    rng = random.Random(3)
    data = bytes(rng.choices(range(40), k=60_000))
    stream = deflated(data, memory=3)
    offsets = set()
    for start in range(0, len(stream) // 2, 400):
        offsets.add(next(deflate_ends.block_starts(stream[start : start + 4000])) % 8)
        entered = deflate_ends.tail_from(Bytes(stream), start, len(stream), len(data))
        known = [(at, piece) for at in range(len(data) - 400, len(data)) if (piece := entered.read(at, 1))]
        assert known
        assert all(data[at : at + 1] == piece for at, piece in known)
    assert offsets == set(range(8))


def test_a_tail_is_entered_among_stored_blocks():
    """libcurand.so ends in 20 MB of kernels that are compressed already."""
    data = random.Random(6).randbytes(6_000_000)
    source = Bytes(deflated(data, 1))
    assert TwoEndedImage(source, 0, source.size, len(data)).read(5_000_000, 700) == data[5_000_000:5_000_700]
    assert len(source.touched) << 12 < 2_000_000


def test_a_run_of_bytes_that_crosses_into_the_tail_is_never_guessed():
    """Many blocks start with a copy of the byte before them, as in the tables of libtensorflow_framework 2.18.0."""
    rng = random.Random(4)
    data = b"".join(bytes([rng.randrange(1, 30)]) * rng.randrange(200, 900) for _ in range(3000))
    stream = deflated(data, memory=1)
    entered = [
        deflate_ends.tail_from(Bytes(stream), start, len(stream), len(data))
        for start in range(0, len(stream) // 2, 100)
    ]
    assert all(entered)
    for one in entered:
        assert one.read(one.start, 1) in (None, data[one.start : one.start + 1])


@pytest.mark.parametrize("seed", range(3))
def test_reads_in_any_order_match_the_whole(seed):
    rng = random.Random(seed)
    data = mixture(rng, 12_000_000)
    stream = b"pad" + deflated(data, 1) + b"pad"
    image = TwoEndedImage(Bytes(stream), 3, len(stream) - 3, len(data))
    for offset in (0, len(data) - 70_000, *(rng.randrange(len(data)) for _ in range(25))):
        size = min(rng.choice([1, 500, 3_000_000]), len(data) - offset)
        assert image.read(offset, size) == data[offset : offset + size]


def test_damaged_deflate_data_never_crashes_or_hangs():
    rng, errors = random.Random(5), 0
    data = mixture(rng, 50_000)
    for _ in range(200):
        stream = bytearray(deflated(data))
        stream[rng.randrange(len(stream))] ^= 1 << rng.randrange(8)
        source = Bytes(bytes(stream[: rng.choice([None, rng.randrange(len(stream))])]))
        try:
            assert len(Inflater(source, 0, source.size).read(100, len(data) - 100)) == len(data) - 100
        except CorruptError:
            errors += 1
    assert errors > 100


@cache
def large_library():
    """24 MB of code-like bytes between its symbol table and its dynamic section."""
    rng = random.Random(0)
    filler = rng.randbytes(24 << 20).translate(bytes(value % 64 for value in range(256)))
    marker = f'const char filler[{len(filler)}] = "FILLER";'
    data = library("libbig.so", " ".join(f"f{n}" for n in range(200)), "absent", code=marker)
    start = data.index(b"FILLER")
    return data[:start] + filler + data[start + len(filler) :]


class Unseekable(io.BytesIO):
    """zipfile then writes data descriptors."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("layout", ["deflated", "stored", "zip64", "descriptors"])
def test_a_large_member_is_read_from_a_small_part_of_it(layout):
    buffer = Unseekable() if layout == "descriptors" else io.BytesIO()
    method = zipfile.ZIP_STORED if layout == "stored" else zipfile.ZIP_DEFLATED
    with (
        zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive,
        archive.open("big/libbig.so", "w", force_zip64=layout == "zip64") as member,
    ):
        member.write(large_library())
    source = Bytes(buffer.getvalue())
    (batch,) = Wheel(source).batches(["big/libbig.so"])
    ((_, facts),) = read_objects(source, batch)
    assert (facts.soname, len([*facts.exports]), "absent" in facts.imports) == ("libbig.so", 201, True)
    assert len(source.touched) << 12 < source.size / 5


def test_a_damaged_wheel_never_crashes():
    rng, errors = random.Random(2), 0
    good = wheel("demo", files={"demo/libs.so": library("libs.so", "f"), "demo/__init__.py": "x = 1"}).data
    for _ in range(1500):
        data = bytearray(good)
        for _ in range(rng.randint(1, 4)):
            data[rng.choice([-rng.randrange(500), rng.randrange(len(data))])] = rng.choice([0, 255, rng.randrange(256)])
        source = Bytes(bytes(data))
        try:
            archive = Wheel(source)
            assert archive.metadata("demo").name == "demo"
            for batch in archive.batches(archive.listing().objects):
                list(read_objects(source, batch))
            list(archive.read_files(path for path in archive.file_sizes() if path.endswith(".py")))
        except CorruptError:
            errors += 1
    assert 300 < errors < 1500


@pytest.mark.parametrize("name", ["../outside.so", "/etc/outside.so", "a/../../outside.so"])
def test_a_member_outside_the_environment_is_refused(name, abisolve, tmp_path):
    outcome = abisolve("inspect", wheel("demo", files={name: library()}).save(tmp_path))
    assert (outcome.code, "outside the environment" in outcome.err) == (2, True)
