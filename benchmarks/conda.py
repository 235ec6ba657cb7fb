"""Lock conda environments, create each with micromamba, and run its smoke line. Then compare warm runs.

A case's first lines give its `# smoke:`, or the `# refusal:` that it must end in. One with a `# trial:` is locked with
`--verify`, and the summary must say that.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, CUTOFF, HERE, run

CASES = HERE / "cases/conda"


def problem(case, folder):
    shutil.copy(case, folder / "environment.yml")
    notes = dict(re.findall(r"(?m)^# (\w+): (.*)", case.read_text()))
    locked = run(*ABISOLVE, "lock", CUTOFF, *["--verify"] * ("trial" in notes), cwd=folder)
    print(f"{case.stem} ({locked.seconds:.1f} s, {locked.megabytes:.0f} MB): {locked.err}", end="", flush=True)
    if "refusal" in notes:
        return None if locked.code == 1 and notes["refusal"] in locked.err else "it was not refused for that cause"
    if notes.get("trial", "") not in locked.err:
        return "the trial did not mend it"
    python = folder / "env/bin/python"
    for step in (
        [*ABISOLVE, "check", "conda-lock.yml"],
        ["micromamba", "create", "-qy", "-p", folder / "env", "-f", "conda-lock.yml"],
        [python, "-c", notes["smoke"]],
        [*ABISOLVE, "check", "--python", python],
    ):
        if (done := run(*step, cwd=folder)).code:
            return f"{' '.join(map(str, step[1:]))} failed: {(done.out + done.err)[-1500:]}"
    return None


def speed(folder):
    shutil.copy(CASES / "sound-scientific.yml", folder / "environment.yml")
    ours = [*ABISOLVE, "lock", "-U"]
    theirs = ["micromamba", "create", "-qy", "--dry-run", "-p", folder / "env", "-f", "environment.yml"]
    turns = [[run(*command, cwd=folder) for command in (ours, theirs)] for _ in range(8)][1:]
    assert not any(done.code for turn in turns for done in turn)
    seconds = [statistics.median(done.seconds for done in runs) for runs in zip(*turns, strict=True)]
    print(
        "warm: abisolve {:.2f} s, micromamba {:.2f} s".format(*seconds), f"({seconds[0] / seconds[1]:.2f}, at most 2)"
    )
    crawl = ["crawl", "--conda-channel=conda-forge", "libtorch=2.7.1=cpu_generic*", "--workers=1", "--cache-dir=empty"]
    read = run(*ABISOLVE, *crawl, cwd=folder)
    print(f"libtorch: {read.err.strip()}; {read.seconds:.1f} s, {read.megabytes:.0f} MB of memory (at most 400)")
    return seconds[0] <= 2 * seconds[1] and read.code == 0 and read.megabytes < 400


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, or `speed` (default: all)")
    failed = 0
    for name in parser.parse_args().names or [*sorted(path.stem for path in CASES.glob("*.yml")), "speed"]:
        with tempfile.TemporaryDirectory() as folder:
            found = (
                (not speed(Path(folder)) and "a bar")
                if name == "speed"
                else problem(CASES / f"{name}.yml", Path(folder))
            )
        print(f"  FAILED: {found}\n" if found else "", flush=True)
        failed += bool(found)
    print(f"{failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
