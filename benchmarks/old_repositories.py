"""Lock projects of 2022 and 2023 with one command, install each lock, and run the import statements of their code.

The projects are taken from their sdists. Arguments such as `quantstats==0.0.59` replace the usual ones. A Python that
is not on this machine comes from conda-forge, through micromamba.
"""

import ast
import re
import shutil
import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, CUTOFF, UV, run
from packaging.requirements import Requirement

from abisolve import Settings
from abisolve.operations.opening import open_run
from abisolve.packages.repository import archive_of, open_repository
from abisolve.targets.installed_pythons import installed_pythons

PROJECTS = (
    "explainerdashboard==0.4.0",
    "lazypredict==0.2.12",
    "pandas-profiling==3.2.0",
    "quantstats==0.0.59",
    "sweetviz==2.1.4",
    "yellowbrick==1.5",
)
NOT_THE_PROGRAM = {"tests", "test", "docs", "examples", "setup.py", "site-packages"}
RUN_EACH = """
import sys
for line in sys.argv[1:]:
    try:
        exec(line, {})
    except BaseException as error:
        print(f"{line}: {error!r}"[:240])
"""


def unpacked(line, folder):
    with open_run(Settings(no_binary=[":all:"])) as (session, sources, target):
        file = next(open_repository(session, sources, target).matching_releases(Requirement(line)))[0]
        shutil.unpack_archive(archive_of(session, file).copy_to(folder), folder / "source")
    return next((folder / "source").iterdir())


def imports_of_others(project):
    """The statements at the top level of a project's files that import what is not its own."""
    files = [path for path in project.rglob("*.py") if NOT_THE_PROGRAM.isdisjoint(path.relative_to(project).parts)]
    own = {path.stem for folder in (project, project / "src") for path in folder.glob("*")} | {"__future__"}
    nodes = (node for path in files for node in ast.parse(path.read_bytes()).body)
    lines = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    return sorted(line for line in lines if line.split()[1].partition(".")[0] not in {"", *own})


def python_for(lock, folder):
    minor = int(re.search(r"CPython 3\.(\d+)", lock.read_text())[1])
    for program in (program for version, program in installed_pythons() if version == minor):
        if not run(program, "-V").code:
            return program
    made = run("micromamba", "create", "-qy", "-p", folder / "python", "-c", "conda-forge", f"python=3.{minor}")
    assert not made.code, made.err
    return folder / "python/bin/python"


def failures(line, folder):
    project = unpacked(line, folder)
    source = next(name for name in ("requirements.txt", "setup.py", "pyproject.toml") if (project / name).exists())
    options = "--code", ".", "--python-version", "auto", "-o", "lock.txt"
    locked = run(*ABISOLVE, "lock", source, *options, CUTOFF, cwd=project)
    print(f"{line}, {source} ({locked.cpu_seconds:.0f} s of CPU): {locked.err}", end="", flush=True)
    if locked.code:
        return ["there is no lock"]
    python = folder / "env/bin/python"
    run(*UV, "venv", "--python", python_for(project / "lock.txt", folder), folder / "env")
    if (done := run(*UV, "pip", "install", "--no-deps", "-p", python, "-r", "lock.txt", cwd=project)).code:
        return [f"it does not install: {done.err[-300:]}"]
    statements = imports_of_others(project)
    print(f"  {len(statements)} import statements")
    tried = run(python, "-c", RUN_EACH, *statements, cwd=folder, MPLBACKEND="agg")
    return tried.out.splitlines() + ["it died"] * bool(tried.code)


def main():
    failed = 0
    for line in sys.argv[1:] or PROJECTS:
        with tempfile.TemporaryDirectory() as folder:
            found = failures(line, Path(folder))
        print("\n".join(f"  FAILED: {failure}" for failure in found) or "  right", flush=True)
        failed += bool(found)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
