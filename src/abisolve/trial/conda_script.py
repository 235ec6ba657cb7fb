"""The script that installs conda packages into a new prefix for a trial, and activates that.

It runs in a child process, so that an interrupt ends the installer and the packages' link scripts at once. Its
arguments are a JSON file, the prefix, and a folder for unpacked packages. The file holds the paths of the packages, and
is overwritten with the environment variables that the activation sets.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from rattler import shell

_PRINT_VARIABLES = "import json, os; print(); print(json.dumps(dict(os.environ)))"


async def _install(archives: list[str], prefix: Path, cache: Path) -> None:
    records = await asyncio.gather(*map(rattler.RepoDataRecord.from_package_archive, archives))
    await rattler.install(records, prefix, cache, execute_link_scripts=True, show_progress=False)


def _activated(prefix: Path, folder: Path) -> dict[str, str]:
    """The variables that activation changes. GDAL and PROJ, for two, find their data through them."""
    if sys.platform == "win32":
        kind, command, script = shell.Shell.cmd_exe, ["cmd", "/d", "/c"], folder / "activate.bat"
    else:
        kind, command, script = shell.Shell.bash, [shutil.which("bash") or "sh"], folder / "activate.sh"
    python = '"%ABISOLVE_PYTHON%"' if sys.platform == "win32" else '"$ABISOLVE_PYTHON"'
    before = shell.ActivationVariables(None, os.get_exec_path(), shell.PathModificationBehavior.Prepend)
    script.write_text(f'{shell.activate(prefix, before, kind).script}\n{python} -I -c "{_PRINT_VARIABLES}"\n')
    variables = os.environ | {"ABISOLVE_PYTHON": sys.executable}
    printed = subprocess.run([*command, str(script)], env=variables, stdout=subprocess.PIPE, check=True).stdout
    return {name: text for name, text in json.loads(printed.splitlines()[-1]).items() if variables.get(name) != text}


if __name__ == "__main__":
    exchange, prefix, cache = map(Path, sys.argv[1:])
    try:
        asyncio.run(_install(json.loads(exchange.read_text()), prefix, cache))
        exchange.write_text(json.dumps(_activated(prefix, exchange.parent)))
    except Exception as error:
        print(error, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down
