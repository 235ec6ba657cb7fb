"""Lock conda environments, create each with micromamba, and run its smoke line. Then compare warm runs.

A case's first lines give its `# smoke:`, or the `# refusal:` that it must end in. One with a `# trial:` is locked with
`--verify`, and the summary must say that. `cold` times a large lock and two refusals with an empty cache; it needs
an otherwise idle machine, since bytes are counted on its network interfaces.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
from functools import partial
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


def cold(folder, baseline, rounds):
    """Time the large cases. With a `baseline`, the two checkouts take turns, and ours must take a third of its time."""
    checkouts = {"abisolve": {}} | ({"baseline": {"PYTHONPATH": str(baseline.absolute() / "src")}} if baseline else {})

    def lock(case, variables):
        with tempfile.TemporaryDirectory(dir=folder) as empty:
            shutil.copy(CASES / f"{case}.yml", Path(empty, "environment.yml"))
            done = run(*ABISOLVE, "lock", CUTOFF, "--cache-dir=cache", cwd=empty, **variables)
        assert done.code == case.startswith("refused"), done.err
        return done

    ratios = []
    for case in ("geo-and-bio", "refused-geo-and-bio-pin", "refused-geo-and-bio-wheel"):
        print(f"{case}, empty cache", flush=True)
        turns = [[lock(case, variables) for variables in checkouts.values()] for _ in range(rounds)]
        walls = []
        for name, runs in zip(checkouts, zip(*turns, strict=True), strict=True):
            wall, cpu, fetched = (
                statistics.median(getattr(done, figure) for done in runs)
                for figure in ("seconds", "cpu_seconds", "fetched")
            )
            print(f"  {name:10} {wall:7.1f} s {cpu:7.1f} s of CPU {fetched:7.0f} MB fetched", flush=True)
            walls.append(wall)
        if baseline:
            ratios.append(walls[0] / walls[1])
            print(f"  => times baseline: {ratios[-1]:.2f} (at most a third)")
    return all(ratio <= 1 / 3 for ratio in ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, `speed` or `cold` (default: all)")
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit, which `cold` times too")
    parser.add_argument("--rounds", type=int, default=3, help="how often `cold` runs each lock")
    arguments = parser.parse_args()
    timings = {"speed": speed, "cold": partial(cold, baseline=arguments.baseline, rounds=arguments.rounds)}
    failed = 0
    for name in arguments.names or [*sorted(path.stem for path in CASES.glob("*.yml")), *timings]:
        with tempfile.TemporaryDirectory() as folder:
            if name in timings:
                found = None if timings[name](Path(folder)) else "a bar"
            else:
                found = problem(CASES / f"{name}.yml", Path(folder))
        print(f"  FAILED: {found}\n" if found else "", flush=True)
        failed += bool(found)
    print(f"{failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
