"""The environment of an isolated build, which pip fills from the request's indexes."""

import os
import sys
from collections.abc import Collection, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import pip
from packaging.version import Version

from abisolve.environment.building.steps import Steps
from abisolve.index.finder import supports_python
from abisolve.index.sources import Sources, network_settings
from abisolve.model.errors import disk_errors
from abisolve.model.filenames import parse_version
from abisolve.model.metadata_overrides import project_of
from abisolve.model.urls import to_url
from abisolve.targets.environment_folders import python_in

# The settings of pip that say what to install, or where.
_NOT_FOR_BUILDS = ("requirement", "editable", "target", "prefix", "root", "user", "python", "dry-run", "report")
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

    def __init__(self, base: str, sources: Sources, steps: Steps, additions: Additions) -> None:
        self._sources, self._steps, self._additions = sources, steps, additions
        self._installed: set[str] = set()
        # A Python that is too old for abisolve's pip gets the pip that it came with.
        version = (sources.target.interpreter if sources.target else sources.python).version
        has_our_pip = supports_python(metadata.metadata("pip")["Requires-Python"], version)
        folder = steps.scratch / "environment"
        options = ["--without-pip"] if has_our_pip or base == sys.executable else []
        steps.run("venv", [base, "-I", "-m", "venv", *options, str(folder)], os.environ)
        self._python = str(python_in(folder))
        self._pip = [str(Path(pip.__file__).with_name("__pip-runner__.py"))] if options else ["-I", "-m", "pip"]
        sites = [str(site) for pattern in ("lib/*", "Lib") for site in folder.glob(f"{pattern}/site-packages")]
        with disk_errors(f"cannot write to {folder}"):
            Path(sites[0], "locked.pth").write_text(_LOCKED.format(folders=list(additions.sites)), encoding="ascii")
            (folder / "startup").mkdir()
            (folder / "startup/sitecustomize.py").write_text(_SITECUSTOMIZE.format(folders=sites), encoding="ascii")
        self.variables = {
            "PATH": os.pathsep.join([os.path.dirname(self._python), os.environ.get("PATH", os.defpath)]),
            "PYTHONPATH": str(folder / "startup"),
            "PYTHONNOUSERSITE": "1",
        }

    def install(self, requirements: Collection[str]) -> None:
        """Add some requirements. The earlier ones still hold."""
        wanted = (*requirements, *self._additions.requirements)
        requirements = [line for line in wanted if project_of(line) not in self._additions.provided]
        if self._installed.issuperset(requirements):
            return
        self._installed.update(requirements)
        # The settings are handed over whole, since some come from a pip.conf that only the base interpreter would find.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        variables |= self._sources.pip.without(*_NOT_FOR_BUILDS).variables() | pip_variables(self._sources)
        variables["PIP_CONFIG_FILE"] = os.devnull
        variables |= {"PATH": self.variables["PATH"], "PYTHONPATH": ""}
        if not _has_old_pip(self._sources.python.sites):
            variables["_PIP_IN_BUILD_IGNORE_CONSTRAINTS"] = "1"  # only `build-constraint` holds
        if self._sources.pip.text("keyring-provider") == "import":  # the keyring is among the base's packages
            variables |= {"PYTHONPATH": os.pathsep.join(self._sources.python.sites), "PIP_IGNORE_INSTALLED": "1"}
        command = [self._python, *self._pip, "install", "--no-compile", "--quiet", "--", *sorted(self._installed)]
        self._steps.run("pip", command, variables)


def _has_old_pip(sites: Sequence[str]) -> bool:
    """Whether an environment's pip applies PIP_CONSTRAINT to build requirements, as it did before 26.2."""
    names = (path.stem for site in sites for path in Path(site).glob("pip-[0-9]*.dist-info"))
    return any((version := parse_version(name.removeprefix("pip-"))) and version < Version("26.2") for name in names)
