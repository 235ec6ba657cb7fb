"""Count the round trips that abisolve and uv wait for, on an index on loopback that delays every reply.

The count is the time during which any request is open, divided by the delay. Requests that overlap count once.
"""

import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from common import ABISOLVE, HERE, UV, pins, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit.server import Server
from kit.wheels import addon, core, wheel

DELAY = 0.25


def tree():
    """31 pure packages, of which each but the last 16 requires two more."""
    dists = [wheel(f"p{n}", requires=[f"p{2 * n}", f"p{2 * n + 1}"] if n < 16 else []) for n in range(1, 32)]
    return dists, "p1", ("p31", "1.0")


def going_back():
    """As boto3 and botocore: each release needs the matching one of another project, which a third holds 60 back."""
    clients = [wheel("client", f"1.{n}", requires=[f"engine==1.{n}"]) for n in range(100)]
    engines = [wheel("engine", f"1.{n}") for n in range(100)]
    return [*clients, *engines, wheel("plugin", requires=["engine<=1.39"])], "plugin\nclient", ("client", "1.39")


def scan():
    """An extension that needs a symbol which the newest 30 releases of its provider lack."""
    cores = [core(f"1.{n}", "core_a core_b" if n < 10 else "core_a") for n in range(40)]
    return [*cores, addon("1.0", "core_b")], "addon", ("core", "1.9")


def count(command, dists, request):
    """Lock with an empty cache. Return the round trips, the requests and the pins."""
    starts = []

    def delay(handler):
        starts.append(time.perf_counter())
        time.sleep(DELAY)

    with closing(Server()) as server, tempfile.TemporaryDirectory() as folder:
        server.add(*dists)
        server.side_files, server.intercept = True, delay
        Path(folder, "requirements.in").write_text(request)
        done = run(*command, "requirements.in", "--index-url", server.url, "--cache-dir=cache", cwd=folder)
        assert not done.code, done.err
    starts.sort()
    waited = sum(min(later - start, DELAY) for start, later in pairwise(starts)) + DELAY
    return waited / DELAY, len(starts), pins(done.out)


def main():
    missed = 0
    for title, world, most in (
        ("a tree of 31 pure packages, 5 deep", tree, lambda uv: 1.5 * uv),
        ("going back 60 releases", going_back, lambda uv: 1.5 * uv),
        ("a scan of 30 releases for one that links", scan, lambda uv: 20),
    ):
        dists, request, (name, version) = world()
        ours, requests, found = count([*ABISOLVE, "lock", "-o-"], dists, request)
        uv, its_requests, _ = count([*UV, "pip", "compile", "--python", sys.executable], dists, request)
        assert found[name] == version, found
        print(f"{title}\n  abisolve {ours:5.1f} round trips, {requests} requests")
        print(f"  uv       {uv:5.1f} round trips, {its_requests} requests")
        print(f"  => at most {most(uv):.1f}{'  MISSED' * (ours > most(uv))}\n", flush=True)
        missed += ours > most(uv)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
