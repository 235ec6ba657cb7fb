"""Deep conflicts at two sizes, ten times apart, on generated indexes on loopback, each with an empty cache.

The CPU time for each wheel on the index may grow by 1.5 times. The small size's figure holds start-up, about
half a second. Name worlds to run only those.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from common import ABISOLVE, HERE, pins, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit import worlds
from kit.server import Server

MAX_GROWTH = 1.5
# Each world, and the size that is multiplied.
WORLDS = {
    "abandoned": (worlds.abandoned, 60),
    "no-solution": (partial(worlds.abandoned, oldest=10), 60),
    "chain": (partial(worlds.chain, 20), 30),
    "imported": (partial(worlds.imported_chain, 20), 30),
    "imported-depth": (partial(worlds.imported_chain, releases=30), 5),
    "libraries": (partial(worlds.chain, 6, modules=False), 10),
    "transitive": (partial(worlds.abandoned, through=True), 60),
    "two-frameworks": (worlds.two_frameworks, 30),
    "lost-symbol": (worlds.lost_symbol, 30),
    "many-projects": (worlds.many_projects, 30),
}


def lock(world):
    server = Server()
    server.add(*world.dists)
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "requirements.in").write_text(world.request)
            done = run(*ABISOLVE, "lock", "-i", server.url, "--cache-dir=cache", "-o", "-", cwd=folder)
    finally:
        server.close()
    expected = {name: f"{number}.0" for name, number in (world.answer or {}).items()}
    assert pins(done.out) == expected, (pins(done.out), done.err)
    assert world.answer or (done.code == 1 and "gave up" not in done.err), done.err
    return done


def main():
    worst = 0
    for name in sys.argv[1:] or WORLDS:
        make, size = WORLDS[name]
        costs = []
        for world in (make(size), make(10 * size)):
            done, wheels = lock(world), len(world.dists)
            costs.append(done.cpu_seconds / wheels)
            growth = f"x{costs[-1] / costs[0]:.2f}"
            cost = f"{costs[-1] * 1000:4.1f} ms of CPU a wheel" + (f" ({growth})" if len(costs) > 1 else "")
            print(f"{name:15}{wheels:5} wheels {done.seconds:5.1f} s, {cost}", flush=True)
        worst = max(worst, costs[1] / costs[0])
    return worst > MAX_GROWTH


if __name__ == "__main__":
    sys.exit(main())
