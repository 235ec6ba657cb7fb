"""Break real environments, pipe each traceback to `abisolve explain`, run its command, and try the line again.

Usage: repairs.py [--cases FILE.toml] [--keep FOLDER] [NAME...]. cases/repairs.toml shows the keys.
"""

import argparse
import shlex
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from common import ABISOLVE, CUTOFF, HERE, UV, run

from abisolve.targets.installed_pythons import installed_pythons


def python_for(version):
    programs = (program for minor, program in installed_pythons() if f"3.{minor}" == version)
    return next(program for program in programs if not run(program, "-c", "").code)


def outcome(case, folder):
    """What becomes of a case, in a project's folder whose environment is not activated."""
    python, cutoff = folder / ".venv/bin/python", f"--exclude-newer={case['cutoff']}" if "cutoff" in case else CUTOFF
    run(*UV, "venv", "--clear", "--python", python_for(case.get("python", "3.11")), folder / ".venv")
    if (installed := run(*UV, "pip", "install", cutoff, "-p", python, *case["requirements"])).code:
        print(installed.err)
        return "not installed"
    (folder / "main.py").write_text(case["smoke"] + "\n")
    line = [python, "main.py"] if case.get("script") else [python, "-c", case["smoke"]]
    if not (broken := run(*line, cwd=folder)).code:
        return "not broken"
    (folder / "error.txt").write_text(broken.out + broken.err)
    print(broken.err.strip().rpartition("\n")[2][:200])
    said = run("sh", "-c", f"{shlex.join(ABISOLVE)} explain < error.txt", cwd=folder, VIRTUAL_ENV="")
    print(f"{said.err}{said.out}explain took {said.seconds:.1f} s, and {said.cpu_seconds:.1f} s of CPU", flush=True)
    if not (command := said.out.partition("to mend it: ")[2].partition("\n")[0]):
        return "NO COMMAND"
    done = run("sh", "-c", command, cwd=folder, VIRTUAL_ENV="")
    print(f"its command took {done.seconds:.1f} s, and {done.cpu_seconds:.1f} s of CPU")
    if done.code:
        print(done.out, done.err)
        return "COMMAND FAILED"
    if (again := run(*line, cwd=folder)).code:
        print(again.err[-1000:])
        return "NOT MENDED"
    return "mended by a trial" if "--verify" in command else "mended"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cases", type=Path, default=HERE / "cases/repairs.toml")
    parser.add_argument("--keep", type=Path, help="leave each environment and its error in this folder")
    arguments = parser.parse_args()
    cases = {case["name"]: case for case in tomllib.loads(arguments.cases.read_text())["case"]}
    outcomes = Counter()
    for name in arguments.names or cases:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            folder = (arguments.keep or Path(scratch)).absolute() / name
            folder.mkdir(parents=True, exist_ok=True)
            outcomes[found := outcome(cases[name], folder)] += 1
        print(f"-> {name}: {found}", flush=True)
    print(dict(outcomes))
    return any(found.isupper() for found in outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
