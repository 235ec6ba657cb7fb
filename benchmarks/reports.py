"""Lock the requests of cases/reports.toml, install each lock, and run its smoke line.

A case that only a trial can see is locked with `--verify`. A refusal is right where the case allows one.
Each case starts from an empty cache. A plain lock fills that, so that the time of `--verify` is that of the trials,
with their downloads. CPU time includes the child processes.
"""

import re
import sys
import tempfile
import tomllib
from pathlib import Path

from common import ABISOLVE, HERE, run
from survey import install_and_run


def problem(case, folder):
    (folder / "requirements.in").write_text("\n".join(case["requirements"]) + "\n")
    options = [f"--exclude-newer={case['cutoff']}", "--only-binary=:all:", f"--cache-dir={folder / 'cache'}"]
    for more in ([], ["--verify", "--upgrade"])[: 2 if case["seen_by"] == "trial" else 1]:
        locked = run(*ABISOLVE, "lock", *options, *more, cwd=folder)
        figures = f"{locked.seconds:.0f} s, {locked.cpu_seconds:.0f} s of CPU"
        if more:
            figures += f", {len(re.findall(r'(?m)^(?:trial of|tried) ', locked.err))} trials"
        print(f"{case['name']} ({figures}): {locked.err}", end="", flush=True)
    if locked.code:
        is_allowed = locked.code == 1 and "refusal_names" in case and case["refusal_names"] in locked.err
        return None if is_allowed else "there is no lock"
    return install_and_run("requirements.txt", case["smoke"], folder)


def main():
    failed = 0
    for case in tomllib.loads((HERE / "cases/reports.toml").read_text())["case"]:
        if case["name"] in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                found = problem(case, Path(folder))
            print(f"  FAILED: {found}" if found else "  right", flush=True)
            failed += bool(found)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
