"""`install` that replaces 12 distributions among 250 and among 1,000, beside an `install` that adds one.

The environments are generated, the index is on loopback, and each run has an empty cache. Among 250, replacing may take
twice the CPU of adding. Among 1,000, it may take four times what it does among 250. Name causes to run only those.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, HERE, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit import crowds
from kit.environments import Environment
from kit.server import Server

SIZES = 250, 1000
MAX_RATIO = 2
MAX_GROWTH = 4
KINDS = {
    "pure": {},
    "pure-linked": {"linked": True},
    "native": {"native": True},
    "native-linked": {"native": True, "linked": True},
}


def cpu_seconds(crowd, installer):
    """What it takes to add one package, and then to make the replacements. With no installer, it is a dry run."""
    server, costs = Server(), []
    server.add(*crowd.installed, *crowd.others)
    try:
        with tempfile.TemporaryDirectory() as folder:
            environment = Environment(Path(folder, "env"), *crowd.installed, installer=installer or "uv")
            for name, replaced in (("single", set()), ("app", crowd.replaced)):
                options = "-i", server.url, f"--cache-dir={name}", *(() if installer else ["--dry-run"])
                done = run(*ABISOLVE, "install", "--python", environment.folder, name, *options, cwd=folder)
                planned = {line.split()[1] for line in done.out.splitlines() if line.startswith("replace ")}
                assert (done.code, planned) == (0, replaced), done.out + done.err
                assert not installer or environment.error(f"import {', '.join([name, *replaced])}") is None
                costs.append(done.cpu_seconds)
    finally:
        server.close()
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("causes", nargs="*", help=f"why the 12 must go: {', '.join(crowds.CAUSES)}")
    parser.add_argument("--kind", action="append", choices=KINDS, help="what the other distributions are like")
    parser.add_argument("--installer", choices=["pip", "uv"], help="really install; the default is a dry run")
    options, is_met = parser.parse_args(), True
    for kind in options.kind or ["pure", "native-linked"]:
        for cause in options.causes or crowds.CAUSES:
            worlds = (crowds.crowd(cause, size, **KINDS[kind]) for size in SIZES)
            (add, small), (_, large) = (cpu_seconds(crowd, options.installer) for crowd in worlds)
            print(
                f"{kind:14}{cause:8} among {SIZES[0]}: add {add:4.1f} s, replace {small:4.1f} s (x{small / add:.1f});"
                f" among {SIZES[1]}: replace {large:4.1f} s (x{large / small:.1f})",
                flush=True,
            )
            is_met &= small <= MAX_RATIO * add and large <= MAX_GROWTH * small
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
