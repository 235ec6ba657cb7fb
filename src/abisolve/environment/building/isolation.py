"""The virtual environment of an isolated build, which pip fills from the request's indexes."""

import os
import sys
from collections.abc import Collection, Mapping
from importlib import metadata
from pathlib import Path

import pip

from abisolve.environment.building.steps import Steps
from abisolve.index.finder import supports_python
from abisolve.index.sources import Sources, network_settings
from abisolve.model.urls import to_url
from abisolve.targets.environment_folders import python_in

# The settings of pip that say what to install, or where.
_NOT_FOR_BUILDS = ("requirement", "editable", "target", "prefix", "root", "user", "python", "dry-run", "report")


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
    """A new virtual environment of the interpreter `base`, in a build's scratch folder."""

    def __init__(self, base: str, sources: Sources, steps: Steps) -> None:
        self._sources, self._steps = sources, steps
        self._installed: set[str] = set()
        # A Python that is too old for abisolve's pip gets the pip that it came with.
        has_our_pip = supports_python(metadata.metadata("pip")["Requires-Python"], sources.python.version)
        folder = steps.scratch / "environment"
        options = ["--without-pip"] if has_our_pip or base == sys.executable else []
        steps.run("venv", [base, "-I", "-m", "venv", *options, str(folder)], os.environ)
        self.python = str(python_in(folder))
        self._pip = [str(Path(pip.__file__).with_name("__pip-runner__.py"))] if options else ["-I", "-m", "pip"]

    def activated(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Environment variables under which a process sees this environment's programs first, and no other modules."""
        folders = [os.path.dirname(self.python), variables.get("PATH", os.defpath)]
        return {**variables, "PATH": os.pathsep.join(folders), "PYTHONPATH": ""}

    def install(self, requirements: Collection[str]) -> None:
        """Add some requirements. The earlier ones still hold."""
        if self._installed.issuperset(requirements):
            return
        self._installed.update(requirements)
        # The settings are handed over whole, since some come from a pip.conf that only the base interpreter would find.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        variables |= self._sources.pip.without(*_NOT_FOR_BUILDS).variables() | pip_variables(self._sources)
        variables["PIP_CONFIG_FILE"] = os.devnull
        variables["_PIP_IN_BUILD_IGNORE_CONSTRAINTS"] = "1"  # as in pip's builds, only `build-constraint` holds
        variables = self.activated(variables)
        if self._sources.pip.text("keyring-provider") == "import":  # the keyring is among the base's packages
            variables |= {"PYTHONPATH": os.pathsep.join(self._sources.python.sites), "PIP_IGNORE_INSTALLED": "1"}
        command = [self.python, *self._pip, "install", "--no-compile", "--quiet", "--", *sorted(self._installed)]
        self._steps.run("pip", command, variables)
