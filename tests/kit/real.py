"""The real installers and the real loader."""

import io
import os
import subprocess
import sys
import zipfile

from uv import find_uv_bin


def unpack(dists, site):
    for dist in dists:
        with zipfile.ZipFile(io.BytesIO(dist.data)) as archive:
            archive.extractall(site)
    return site


def python(code, site):
    """Run code with only `site` on the path. Return the last line of its error, or None."""
    script = f"import sys; sys.path.insert(0, {str(site)!r})\n{code}"
    done = subprocess.run([sys.executable, "-I", "-S", "-c", script], capture_output=True, text=True)
    return (done.stderr.strip().splitlines() or ["killed"])[-1] if done.returncode else None


def failing_imports(modules, site):
    """Those of some modules that do not import, each in a process of its own. Exiting with status 0 is no failure."""
    script = (
        f"import os, sys; sys.path.insert(0, {str(site)!r})\nfor name in {list(modules)!r}:\n"
        "    if not os.fork():\n        __import__(name)\n        os._exit(0)\n"
        "    if os.wait()[1]:\n        print(name, flush=True)"
    )
    done = subprocess.run([sys.executable, "-I", "-S", "-B", "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.split())


def install(installer, lock, site, *options):
    if installer == "pip":
        command = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile"]
    else:
        command = [find_uv_bin(), "pip", "install", "--no-cache", "--no-config", "--python", sys.executable]
    environment = os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    command += ["--target", site, "-r", lock, *options]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return site


def holds(site, dist):
    """Whether exactly this wheel's files are installed."""
    with zipfile.ZipFile(io.BytesIO(dist.data)) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
        return all((site / name).is_file() and (site / name).read_bytes() == archive.read(name) for name in names)


def environment(folder, lock):
    """A virtual environment with a lock installed in it. Return its interpreter."""
    executable = folder / "bin/python"
    for words in (
        ["venv", folder, "--python", sys.executable],
        ["pip", "install", "--no-deps", "--python", executable, "-r", lock],
    ):
        subprocess.run([find_uv_bin(), *words, "--no-cache", "--no-config", "--quiet"], check=True)
    return executable
