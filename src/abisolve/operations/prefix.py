"""A set of conda packages, as what is already installed when the pip side is solved or judged."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from abisolve.catalog.conda_packages import CondaPackage
from abisolve.errors import InputError
from abisolve.facts import PREFIX, ObjectFacts, SharedObject
from abisolve.files import PackageFile
from abisolve.formats.environment import Spec
from abisolve.link.protocols import Host, Runtime
from abisolve.operations.workspace import Workspace
from abisolve.sources.filenames import split_conda_filename
from abisolve.targets.tables import ENVIRONMENT


class Prefix:
    def __init__(self, workspace: Workspace, files: Iterable[PackageFile]) -> None:
        readers = {split_conda_filename(file.filename)[0]: workspace.files.package(file) for file in files}
        self.packages = {name: reader for name, reader in readers.items() if isinstance(reader, CondaPackage)}
        self.files: dict[str, PackageFile] = {}
        self.requires: dict[str, list[str]] = {}
        self.conda_names: dict[str, str] = {}
        self.names: dict[str, str] = {}  # from a conda package's name to its name in the solve
        list(workspace.session.lookups.map(lambda package: package.info, self.packages.values()))
        for conda_name, package in self.packages.items():
            own, *others = package.as_files()
            if own.name in self.files:  # two packages can hold one project's dist-info
                package.projects, own, others = {}, package.file, []
            self.names[conda_name] = own.name
            for file in (own, *(other for other in others if other.name not in self.files)):
                self.files[file.name], self.conda_names[file.name] = file, conda_name
                self.requires[file.name] = [own.name] * (file is not own)
        for conda_name, package in self.packages.items():
            needed = (Spec(text, "").name for text in package.info.depends)
            self.requires[self.names[conda_name]] = [self.names[name] for name in needed if name in self.names]
        self.workspace = self._view(workspace)

    def _view(self, workspace: Workspace) -> Workspace:
        python = self.packages.get("python")
        version = None
        if python:
            _, label, build = split_conda_filename(python.file.filename)
            number = re.match(r"3\.\d+(\.\d+)?", label)
            if number is None or "pypy" in build or "graalpy" in build:
                raise InputError(f"only CPython 3 is supported, and the conda side has {python.file.filename}")
            version = number[0] + "t" * build.endswith("t")
        view = workspace.retargeted(replace(workspace.settings, python_version=version))
        if view.host and python:
            view.host, view.prefix_key = _PrefixHost(view.host, python), python.file.filename
        return view


class _PrefixHost:
    """The machine's libraries, under the environment's own python executable."""

    def __init__(self, machine: Host, python: CondaPackage) -> None:
        self._machine, self._python = machine, python

    @cached_property
    def runtime(self) -> Runtime:
        runtime = self._machine.runtime
        for path in (path for path in self._python.listing.objects if path.startswith(f"{PREFIX}bin/python")):
            if isinstance(facts := self._python.object(path), SharedObject):
                place = f"{ENVIRONMENT}/{path.removeprefix(PREFIX)}"
                return runtime._replace(executable=facts, executable_path=place, assumed_symbols=())
        raise InputError(f"{self._python.file.filename} has no python executable that can be read")

    def at(self, path: str) -> ObjectFacts | None:
        return self._machine.at(path)

    def find(self, soname: str) -> str | None:
        return self._machine.find(soname)
