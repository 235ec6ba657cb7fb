"""Make one real lock for Linux, Windows and macOS in each format, and install it for each system.

Linux gets real pip and an import. Windows gets real pip under Wine and an import; ABISOLVE_WINDOWS_PYTHON names the
folder of its Python, which must be of this one's version. macOS gets uv's --python-platform and pip's --platform, and
nothing runs there. Each install must hold the very files of the wheels that were checked, and no other package.
"""

import argparse
import hashlib
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pip
from common import ABISOLVE, CUTOFF, HERE, UV, run
from packaging.utils import canonicalize_name

sys.path.insert(0, str(HERE.parent / "tests"))
from kit import systems, wine

PYTHON = f"3.{sys.version_info.minor}"
REQUIREMENTS = ["pandas==2.0.3", "scipy", "pillow", "PyQt6==6.6.1", "click"]
SMOKE = "import pandas, scipy.linalg, PIL.Image, PyQt6.QtCore, click; assert pandas.Series([1, 2]).sum() == 3"
PLATFORMS = {"linux": "manylinux_2_28_x86_64", "windows": "win_amd64", "macos": "macosx_14_0_arm64"}
PIP = "install", "--no-compile", "--disable-pip-version-check"


def pip_here(lock, site):
    done = run(sys.executable, "-m", "pip", *PIP, "-r", lock, "--target", site)
    return done.code and done.err


def pip_under_wine(lock, site):
    """pip is pure Python, so the one in this environment runs there."""
    shutil.copytree(Path(pip.__file__).parent, site.with_name("tools") / "pip", dirs_exist_ok=True)
    arguments = [*PIP, "--no-cache-dir", "-r", wine.path(lock), "--target", wine.path(site)]
    code = f"from pip._internal.cli.main import main; sys.exit(main({arguments!r}))"
    done = wine.run_python(code, site.with_name("tools"), timeout=1800)
    return done.code and done.err


def pip_for_macos(lock, site):
    """pip's --platform leaves the markers as this machine has them, so it is given a Mac's."""
    command = sys.executable, "-c", systems.PIP_WITH_MARKERS, json.dumps(systems.markers_of("macos")), *PIP
    done = run(*command, "--only-binary=:all:", "--platform", PLATFORMS["macos"], "-r", lock, "--target", site)
    return done.code and done.err


def uv_for(system):
    def install(lock, site):
        command = *UV, "pip", "install", "--python", sys.executable, "--python-platform", systems.SYSTEMS[system][1]
        done = run(*command, "-r", lock, "--target", site, MACOSX_DEPLOYMENT_TARGET="14.0")
        return done.code and done.err

    return install


def import_here(smoke, site):
    done = run(sys.executable, "-I", "-S", "-c", f"import sys; sys.path.insert(0, {str(site)!r})\n{smoke}")
    return done.code and done.err


INSTALLS = [
    ("linux", "pip", pip_here),
    ("linux", "uv", uv_for("linux")),
    ("windows", "pip under Wine", pip_under_wine),
    ("windows", "uv --python-platform", uv_for("windows")),
    ("macos", "pip --platform", pip_for_macos),
    ("macos", "uv --python-platform", uv_for("macos")),
]
IMPORTS = {"linux": import_here, "windows": lambda smoke, site: wine.run_python(smoke, site, timeout=600).error}


def checked_wheel(package, folder):
    """The wheel that the lock's result names, with the hash that it gives."""
    path = folder / package["filename"]
    if not path.exists():
        done = run("curl", "--fail", "--silent", "--show-error", "--location", "--output", path, package["url"])
        assert not done.code, done.err
    assert hashlib.sha256(path.read_bytes()).hexdigest() == package["sha256"]
    return path


def differences(packages, site, folder):
    """What is installed and was not checked, or the reverse."""
    installed = {canonicalize_name(path.name.partition("-")[0]) for path in site.glob("*.dist-info")}
    yield from sorted(installed ^ {package["name"] for package in packages})
    for package in packages:
        with zipfile.ZipFile(checked_wheel(package, folder)) as archive:
            for name in archive.namelist():
                is_copied = not name.endswith(("/", "/RECORD")) and not name.partition("/")[0].endswith(".data")
                if is_copied and not ((site / name).is_file() and (site / name).read_bytes() == archive.read(name)):
                    yield name


def outcomes(lock, smoke, folder):
    """Each install of a lock, with what went wrong in it."""
    options = "--platforms", ",".join(PLATFORMS), "--python-version", PYTHON, CUTOFF, "--json"
    locked = run(*ABISOLVE, "lock", "requirements.in", "-o", lock.name, *options, cwd=folder)
    assert not locked.code, locked.err
    print(f"{locked.err}  in {locked.seconds:.0f} s, {locked.cpu_seconds:.0f} s of CPU", flush=True)
    for system, installer, install in INSTALLS:
        if install is pip_for_macos and lock.suffix == ".toml":
            continue  # pip takes no --platform with a pylock.toml
        target, site = f"CPython {PYTHON} on {PLATFORMS[system]}", folder / "site"
        packages = [package for package in json.loads(locked.out)["packages"] if target in package["targets"]]
        problem = install(lock, site) or " ".join(differences(packages, site, folder))
        if not problem and system in IMPORTS:
            problem = IMPORTS[system](smoke, site)
        yield f"{lock.name} for {system}, by {installer}: {len(packages)} packages", problem
        shutil.rmtree(site, ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requirements", nargs="*", default=REQUIREMENTS)
    parser.add_argument("--smoke", default=SMOKE, help="the code that must run on Linux and under Wine")
    arguments = parser.parse_args()
    passed = failed = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "requirements.in").write_text("\n".join(arguments.requirements) + "\n")
        for lock in ("requirements.txt", "pylock.toml"):
            for title, problem in outcomes(folder / lock, arguments.smoke, folder):
                print(f"{title}: {f'FAILED: {problem[-800:]}' if problem else 'passed'}", flush=True)
                passed, failed = passed + (not problem), failed + bool(problem)
    print(f"{passed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
