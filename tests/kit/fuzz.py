"""Damage Mach-O and PE files at random. For a longer run than the tests': `python -m kit.fuzz ROUNDS [FILE ...]`."""

import random
import sys
import time
import tracemalloc
from collections import Counter
from pathlib import Path

from abisolve.facts.store.codec import pack_object
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.formats.binary.shared_object import read_object
from abisolve.model.errors import CorruptError
from kit import macho, pe

_CHAINED = Path(__file__).parents[1] / "data/chained"
_NEEDS = {"@rpath/liba.dylib": "f g"}
_PE = {"defines": "f #9", "needs": {"a.dll": "g #2"}, "delayed": {"b.dll": "h"}, "forwards": {"k": "c.k"}}
SAMPLES = {
    "bind opcodes": lambda: macho.library(
        "libs.dylib", "a ab ac", "f h", _NEEDS, weak="g", weak_defines="w", rpath="/x"
    ),
    "chained fixups": (_CHAINED / "addend-0.bundle").read_bytes,
    "wide chained fixups": (_CHAINED / "addend-0x100000000.bundle").read_bytes,
    "symbol table": lambda: macho.module(uses="f", needs=_NEEDS).replace(b"\x22\0\0\x80", b"\x7f\0\0\0", 1),
    "universal": lambda: macho.module(uses="f", reexports=_NEEDS, arch="universal"),
    "PE32+": lambda: pe.module(**_PE),
    "PE32": lambda: pe.module(**_PE, arch="i686"),
}


class _WatchedImage(MemoryImage):
    """Notes what is read, which is where damage can matter."""

    def __init__(self, data):
        super().__init__(data)
        self.spans = []

    def read(self, offset, size):
        assert offset >= 0
        assert size >= 0
        self.spans += [range(offset, offset + size)] * (size > 8)
        return super().read(offset, size)


def mutations(data, seed, rounds):
    rng, image = random.Random(seed), _WatchedImage(data)
    read_object(image)
    for _ in range(rounds):
        changed = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 4, 12])):
            at = rng.choice(rng.choice(image.spans))
            word = rng.choice([0, 1, 0x7FFFFFFF, 0xFFFFFFFF, len(data), rng.randrange(len(data))]).to_bytes(4, "little")
            other = rng.choice(rng.choice(image.spans))
            choices = [rng.randbytes(1), bytes([data[at] ^ 1 << rng.randrange(8)]), word, data[other : other + 16]]
            piece = rng.choice([*choices, b"\xff" * 12])
            at -= at % 4 * (piece is word)
            changed[at : at + len(piece)] = piece
        yield bytes(changed[: rng.randrange(len(data))] if rng.random() < 0.05 else changed)


def fuzz(data, seed, rounds):
    """How often each outcome was met, the most CPU seconds that one read took, and the most bytes that one held."""
    outcomes, seconds, memory = Counter(), 0, 0
    tracemalloc.start()
    try:
        for changed in mutations(data, seed, rounds):
            tracemalloc.reset_peak()
            start, held = time.process_time(), tracemalloc.get_traced_memory()[0]
            try:
                found = read_object(_WatchedImage(changed))
            except CorruptError as error:
                found = None
                outcomes[type(error).__name__] += 1
            seconds = max(seconds, time.process_time() - start)
            memory = max(memory, tracemalloc.get_traced_memory()[1] - held)
            if found:
                pack_object(found)
                outcomes["facts"] += 1
    finally:
        tracemalloc.stop()
    return outcomes, seconds, memory


if __name__ == "__main__":
    for name, make in ({path: Path(path).read_bytes for path in sys.argv[2:]} or SAMPLES).items():
        outcomes, seconds, memory = fuzz(make(), name, int(sys.argv[1]))
        print(f"{name}: {dict(outcomes)}, at most {seconds:.2f} s and {memory / 1e6:.1f} MB", flush=True)
