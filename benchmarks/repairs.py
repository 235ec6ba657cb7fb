"""Install a case from metadata alone, give its traceback to `abisolve explain`, and run the command that it prints."""

import sys
import tempfile
import tomllib
from pathlib import Path

from common import ABISOLVE, CUTOFF, HERE, UV, run

USUAL = ["numpy-2-under-pandas", "qt-good-range-is-bounded", "one-soname-in-two-wheels"]
USUAL += ["soname-bump-two-levels-down", "torchtext-alone"]


def is_mended(case, folder):
    python = folder / "env/bin/python"
    run(*UV, "venv", "--seed", "--python", sys.executable, folder / "env")
    run(*UV, "pip", "install", "--no-cache", CUTOFF, "-p", python, *case["requirements"])
    broken = run(python, "-c", case["smoke"])
    assert broken.code, "it is not broken"
    said = run(*ABISOLVE, "explain", broken.err, "--python", python, CUTOFF)
    print(f"{case['name']} ({said.seconds:.0f} s): {broken.err.splitlines()[-1]}\n{said.out}{said.err}", flush=True)
    command = said.out.partition("to mend it: ")[2]
    return bool(command) and not (
        run("sh", "-c", command, PIP_NO_CACHE_DIR="1").code or run(python, "-c", case["smoke"]).code
    )


def main():
    cases = {case["name"]: case for case in tomllib.loads((HERE / "cases/pip.toml").read_text())["case"]}
    outcomes = {}
    for name in sys.argv[1:] or USUAL:
        with tempfile.TemporaryDirectory() as folder:
            outcomes[name] = "mended" if is_mended(cases[name], Path(folder)) else "NOT MENDED"
    print(outcomes)
    return set(outcomes.values()) != {"mended"}


if __name__ == "__main__":
    sys.exit(main())
