"""Kill `abisolve install` at random points, and see that the next run leaves the old environment or the new one.

The install replaces a library and its extension, from a server on loopback. A third of the kills come at a random
time and a third hit pip or uv alone. The others come at a random change to a file, where time would seldom fall.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from common import ABISOLVE, HERE

sys.path.insert(0, str(HERE.parent / "tests"))

from kit.environments import Environment
from kit.interruptions import contents, releases, stopped_at
from kit.server import Server

MODULES = 40
STEPS = 8 * MODULES + 60  # a few more than an install takes
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def children(pid):
    with suppress(OSError):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def interrupt(how, words, environment, seconds, chance):
    """Run an install, and kill it or its installer."""
    if how == "step":
        subprocess.run([*stopped_at(signal.SIGKILL, chance.randrange(1, STEPS), environment), *words], **QUIET)
        return
    with subprocess.Popen([*ABISOLVE, *words], **QUIET) as process:
        while how == "installer" and process.poll() is None and not list(environment.folder.glob(".abisolve-*/new")):
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.02 if how == "installer" else seconds))
        for pid in children(process.pid) if how == "installer" else [process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def outcomes(installer, count, chance):
    environment = Environment(f"env-{installer}", *releases("1.0", MODULES), installer=installer)
    shutil.copytree(environment.folder, f"copy-{installer}", symlinks=True)
    words = ["install", "--python", str(environment.folder), "addon==2.0", "extra"]
    old, start = contents(environment.folder), time.monotonic()
    subprocess.run([*ABISOLVE, *words], check=True, **QUIET)
    new, seconds = contents(environment.folder), time.monotonic() - start
    for number in range(count):
        shutil.rmtree(environment.folder)
        shutil.copytree(f"copy-{installer}", environment.folder, symlinks=True)
        how = ("time", "installer", "step")[number % 3]
        interrupt(how, words, environment, seconds, chance)
        was_halfway = bool(list(environment.folder.glob(".abisolve-*/journal.json")))
        checked = subprocess.run([*ABISOLVE, "check", "--python", environment.folder], **QUIET)
        found = contents(environment.folder)
        state = "old" if found == old else "new" if found == new else "NEITHER"
        is_sound = not checked.returncode and environment.error("import addon") is None
        yield installer, how, "halfway" if was_halfway else "", state if is_sound else "BROKEN"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    server, chance = Server(), random.Random(arguments.seed)
    server.add(*releases("1.0", MODULES), *releases("2.0", MODULES))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            del os.environ[name]
        os.environ.update(PIP_INDEX_URL=server.url, PIP_CONFIG_FILE=os.devnull, UV_NO_CONFIG="1", TMPDIR=folder)
        os.environ["ABISOLVE_CACHE_DIR"] = f"{folder}/cache"
        try:
            totals = Counter(row for name in ("pip", "uv") for row in outcomes(name, arguments.kills // 2, chance))
        finally:
            server.close()
    for row, count in sorted(totals.items()):
        print(count, *row)
    return any(row[-1].isupper() for row in totals)


if __name__ == "__main__":
    sys.exit(main())
