"""The environment of an isolated build."""

import os
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import pip
from packaging.version import Version

from abisolve.environment.building.steps import Steps
from abisolve.environment.dist_info import project_of
from abisolve.environment.own_pip import own_pip_runs_on
from abisolve.index.sources import Sources, network_settings
from abisolve.model.errors import disk_errors
from abisolve.model.filenames import release_of
from abisolve.model.target import Interpreter
from abisolve.model.urls import to_url
from abisolve.targets.environment_folders import python_in

# It runs as each Python of a build starts, and puts the build requirements in the place of the installed packages.
_SITECUSTOMIZE = """\
import site, sys
for folder in site.getsitepackages():
    if folder in sys.path:
        del sys.path[sys.path.index(folder):]
for folder in {folders!a}:
    site.addsitedir(folder)
"""
_LOCKED = "import site; list(map(site.addsitedir, {folders!a}))\n"


class Additions(NamedTuple):
    """What one build gets besides the build requirements that its source declares."""

    sites: Sequence[str] = ()  # folders with locked packages. They come after the build requirements on `sys.path`
    provided: Collection[str] = ()  # the projects there that are never installed anew, whatever version is asked for
    requirements: Sequence[str] = ()
    preferred: Mapping[str, Version] = {}  # the versions that build requirements take if they can

    def search_path(self, usual: str) -> str:
        """A PATH that also has the programs of the locked packages, such as cython or ninja.

        The sites after the first are whole environments, whose other programs must not displace the user's.
        """
        scripts = "../../Scripts" if os.name == "nt" else "../../../bin"
        folders = [os.path.normpath(os.path.join(site, scripts)) for site in self.sites]
        return os.pathsep.join([*folders[:1], usual, *folders[1:]])


def pip_variables(sources: Sources) -> dict[str, str]:
    """The environment variables that give a child pip these sources. A login in them stays off the process list."""
    main, *extra = sources.indexes or [""]
    network = network_settings(sources, connections=1)
    optional = {"PIP_CERT": network.cert, "PIP_CLIENT_CERT": network.client_cert, "PIP_PROXY": network.proxy}
    return {
        "PIP_INDEX_URL": main,
        "PIP_EXTRA_INDEX_URL": " ".join(extra),
        "PIP_NO_INDEX": "" if main else "1",
        "PIP_FIND_LINKS": " ".join(to_url(option.value) for option in sources.find_links),
        "PIP_TRUSTED_HOST": " ".join(sources.trusted_hosts),
        "PIP_REQUIRE_HASHES": "0",  # the user's setting is for what gets installed, and no build is given hashes
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INPUT": "1",
    } | {name: value for name, value in optional.items() if value}


class IsolatedEnvironment:
    """The build requirements, in a new virtual environment of the interpreter `base`.

    As under pip, the backend runs on `base` itself, with `variables`: a setup.py may look for headers in `sys.prefix`,
    or write that into an RPATH.
    """

    def __init__(self, base: str, python: Interpreter, steps: Steps, locked: Sequence[str]) -> None:
        """`python` describes `base`. `locked` are the `Additions.sites`."""
        self._steps = steps
        has_our_pip = own_pip_runs_on(python.version)
        folder = steps.scratch / "environment"
        steps.run("venv", [base, "-I", "-m", "venv", "--without-pip", str(folder)], os.environ)
        self._python = str(python_in(folder))
        self._pip = [str(Path(pip.__file__).with_name("__pip-runner__.py"))] if has_our_pip else []
        sites = [str(site) for pattern in ("lib/*", "Lib") for site in folder.glob(f"{pattern}/site-packages")]
        self._site = Path(sites[0])
        with disk_errors(f"cannot write to {folder}"):
            (self._site / "locked.pth").write_text(_LOCKED.format(folders=list(locked)), encoding="ascii")
            (folder / "startup").mkdir()
            (folder / "startup/sitecustomize.py").write_text(_SITECUSTOMIZE.format(folders=sites), encoding="ascii")
        self.scripts = os.path.dirname(self._python)
        self.variables = {
            "PATH": os.pathsep.join([self.scripts, os.environ.get("PATH", os.defpath)]),
            "PYTHONPATH": str(folder / "startup"),
            "PYTHONNOUSERSITE": "1",
        }

    def install(self, wheels: Collection[Path]) -> None:
        """Add some wheels, in place of other releases of their projects."""
        # Most builds want only setuptools, and to start pip would take longer than the rest of their work.
        if not (wheels := [wheel for wheel in wheels if not self._unzip(wheel)]):
            return
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        variables |= {"PIP_CONFIG_FILE": os.devnull, "PATH": self.variables["PATH"], "PYTHONPATH": ""}
        if not self._pip:  # a Python that is too old for abisolve's pip gets the pip that it came with
            self._steps.run("ensurepip", [self._python, "-I", "-m", "ensurepip"], variables)
            self._pip = ["-I", "-m", "pip"]
        options = ["--no-deps", "--no-index", "--no-compile", "--quiet", "--disable-pip-version-check"]
        self._steps.run("pip", [self._python, *self._pip, "install", *options, *map(str, wheels)], variables)

    def _unzip(self, wheel: Path) -> bool:
        """Unpack a wheel if that is all that pip would do: it is pure, has no scripts, and replaces nothing."""
        present = map(project_of, self._site.glob("*.dist-info"))
        if not wheel.name.endswith("-any.whl") or release_of(wheel.name)[0] in present:
            return False
        with disk_errors(f"cannot unpack {wheel.name}"), suppress(BadZipFile, zlib.error), ZipFile(wheel) as archive:
            names = archive.namelist()
            points = (archive.read(name) for name in names if re.fullmatch(r"[^/]+/entry_points\.txt", name))
            has_scripts = any(b"_scripts]" in text for text in points)
            if not has_scripts and not any(name.partition("/")[0].endswith(".data") for name in names):
                archive.extractall(self._site)
                return True
        return False
