"""Ten times the packages, and ten times the versions, on a generated index on loopback.

Every package has a compiled module that links against one provider, of which only the oldest release has the
symbol. So each release of the provider is read and judged. Time and memory should grow linearly or less.
"""

import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, HERE, pins, run

sys.path.insert(0, str(HERE.parent / "tests"))
from kit.server import Server
from kit.wheels import addon, core

PACKAGES, VERSIONS = 30, 30


def measure(packages, versions):
    server = Server()
    dists = [core(f"{number}.0", "core_b" if number else "core_a core_b") for number in range(versions)]
    for number in range(packages):
        requires = ["core", *(f"p{child}" for child in (2 * number + 1, 2 * number + 2) if child < packages)]
        dists += [addon(version, "core_a", f"p{number}", requires) for version in ("1.0", "2.0")]
    server.add(*dists)
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "requirements.in").write_text("p0")
            command = [*ABISOLVE, "lock", "-i", server.url, "--cache-dir=cache", "-o", "-"]
            cold, warm = run(*command, cwd=folder), run(*command, cwd=folder)
    finally:
        server.close()
    assert (pins(cold.out).get("core"), len(pins(cold.out)), warm.out) == ("0.0", packages + 1, cold.out), cold.err
    return cold.seconds, warm.seconds, cold.megabytes


def main():
    base, worst = None, 0
    for packages, versions in ((PACKAGES, VERSIONS), (10 * PACKAGES, VERSIONS), (PACKAGES, 10 * VERSIONS)):
        figures = measure(packages, versions)
        base = base or figures
        growth = [figure / first for figure, first in zip(figures, base, strict=True)]
        worst = max(worst, *growth)
        cells = map("{:7.2f} {} (x{:.1f})".format, figures, ("s cold", "s warm", "MB"), growth)
        print(f"{packages:4} packages {versions:4} versions", *cells, flush=True)
    return worst > 10


if __name__ == "__main__":
    sys.exit(main())
