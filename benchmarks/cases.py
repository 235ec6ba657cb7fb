"""Lock real requests, install each lock into a fresh environment with pip, and run its smoke line.

A sound case must also get uv's versions. Run it under CPython 3.11, with any other Python that a case names installed.
An environment with torch takes 6 GB.
"""

import argparse
import sys
import tempfile
import tomllib
from pathlib import Path

from common import ABISOLVE, CUTOFF, HERE, UV, pins, run


def kind_of(case):
    """The cases of python-names.toml state none. One with no `good` pins is sound."""
    return case.get("kind", "names" if "good" in case else "control")


def problems(case, folder, install):
    (folder / "requirements.in").write_text("\n".join(case["requirements"]) + "\n")
    python, cutoff = folder / "env/bin/python", f"--exclude-newer={case['cutoff']}" if "cutoff" in case else CUTOFF
    made = run(*UV, "venv", "--no-python-downloads", "--python", case.get("python", sys.executable), folder / "env")
    assert made.code == 0, made.err
    locked = run(*ABISOLVE, "lock", cutoff, "--python", python, cwd=folder)
    print(f"{case['name']} ({locked.seconds:.1f} s, {locked.megabytes:.0f} MB): {locked.err}", end="", flush=True)
    if locked.code:
        yield "there is no lock"
        return
    ours = pins((folder / "requirements.txt").read_text())
    yield from (
        f"{name} is {ours.get(name)}" for name, version in case.get("expect", {}).items() if ours.get(name) != version
    )
    if kind_of(case) == "control":
        theirs = pins(run(*UV, "pip", "compile", "requirements.in", cutoff, "--python", python, cwd=folder).out)
        if theirs != ours:
            yield f"uv differs: {sorted(set(theirs.items()) ^ set(ours.items()))}"
    if install:
        pip = [sys.executable, "-m", "pip", "--python", python]
        for step in (
            [*pip, "install", "--no-cache-dir", "--no-compile", "-r", "requirements.txt"],
            [python, "-c", case["smoke"]],
            [*ABISOLVE, "check", "--python", python],
        ):
            done = run(*step, cwd=folder)
            if done.code:
                yield f"{' '.join(map(str, step[1:]))} failed: {(done.out + done.err)[-1500:]}"
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: every case of the kinds below")
    parser.add_argument("--kinds", default="symbols,evidence,names,control")
    parser.add_argument("--file", type=Path, default=HERE / "cases/pip.toml")
    parser.add_argument("--no-install", action="store_true", help="compare versions only")
    arguments = parser.parse_args()
    passed = failed = 0
    for case in tomllib.loads(arguments.file.read_text())["case"]:
        if case["name"] in arguments.names or (not arguments.names and kind_of(case) in arguments.kinds):
            with tempfile.TemporaryDirectory() as folder:
                found = list(problems(case, Path(folder), not arguments.no_install))
            print("".join(f"  FAILED: {problem}\n" for problem in found), flush=True)
            passed, failed = passed + (not found), failed + bool(found)
    print(f"{passed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
