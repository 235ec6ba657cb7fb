"""`lock` of 200 generated packages for 12 targets, with 0, 25, 50 and 100 of them forked by target.

The index is on loopback, and each run has an empty cache. The CPU time may grow no faster than the number of
forks. Name kinds of fork to run only those; `mixed` has them all.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, HERE, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit import crowds
from kit.server import Server

FORKS = 0, 25, 50, 100
KINDS = {kind: [kind] for kind in crowds.FORKS} | {"mixed": list(crowds.FORKS)}


def lock(dists, request):
    server = Server()
    server.add(*dists)
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "requirements.in").write_text(request)
            options = "-i", server.url, "--cache-dir=cache", "-o", "-"
            done = run(*ABISOLVE, "lock", *crowds.TWELVE_TARGETS, *options, cwd=folder)
    finally:
        server.close()
    assert done.code == 0, done.err
    return done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"why versions differ: {', '.join(KINDS)}")
    parser.add_argument("--shape", action="append", choices=crowds.SHAPES, help="how the packages require each other")
    options, is_met = parser.parse_args(), True
    for shape in options.shape or ["flat", "linked"]:
        for kind in options.kinds or ["floor", "mixed"]:
            costs = {}
            for forks in FORKS:
                done = lock(*crowds.forked(KINDS[kind], forks, shape=shape))
                costs[forks] = done.cpu_seconds
                pinned = re.findall(r"^(p\d+)==", done.out, re.MULTILINE)
                line = (
                    f"{shape:8}{kind:8}{forks:4} forks, {len(pinned) - len(set(pinned)):3} more entries than packages:"
                )
                each = f", {(costs[forks] - costs[0]) / forks * 1000:3.0f} ms a fork" if forks else ""
                print(f"{line} {done.seconds:5.1f} s, {done.cpu_seconds:5.1f} s of CPU{each}", flush=True)
            is_met &= all(costs[100] / costs[forks] <= 100 / forks for forks in (25, 50))
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
