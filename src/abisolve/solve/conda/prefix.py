"""A conda environment (a prefix, as conda calls it), on top of which wheels are solved and judged."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.errors import InputError
from abisolve.model.facts import PREFIX, SharedObject
from abisolve.model.filenames import parse_version, split_conda_filename
from abisolve.model.package import Host, Runtime
from abisolve.model.package_file import PackageFile
from abisolve.model.target import Interpreter, Target
from abisolve.packages.conda_facts import CondaPackage, conda_file
from abisolve.packages.repository import package_of
from abisolve.packages.session import Session
from abisolve.solve.conda.channels import Channels
from abisolve.solve.conda.records import CondaRecord
from abisolve.targets.hosts.desktop import DesktopHost
from abisolve.targets.hosts.symbol_tables import ENVIRONMENT, runtime_of
from abisolve.targets.interpreter import adjusted


class Prefix:
    """A conda environment, as the pip side sees it.

    A conda package goes by the name of the Python project that it holds, so `files` and `requires` are keyed by those
    names. `packages` is keyed by the names in the channel. `target` has the environment's python.
    """

    def __init__(self, session: Session, target: Target, files: Iterable[PackageFile]) -> None:
        readers = {split_conda_filename(file.filename)[0]: package_of(session, file) for file in files}
        self.packages = {name: reader for name, reader in readers.items() if isinstance(reader, CondaPackage)}
        self.files: dict[str, PackageFile] = {}
        self.requires: dict[str, list[str]] = {}
        self.names: dict[str, str] = {}  # from a conda package's name to its name in the solve
        self.conda_names: dict[str, str] = {}  # the other way round
        list(session.lookups.map(lambda package: package.info, self.packages.values()))  # read them all at once
        for conda_name, package in self.packages.items():
            main, *others = package.as_files()
            if main.name in self.files:  # two packages can hold one project's dist-info
                package.projects, main, others = {}, package.file, []
            self.names[conda_name] = main.name
            for file in (main, *(other for other in others if other.name not in self.files)):
                self.files[file.name], self.conda_names[file.name] = file, conda_name
                self.requires[file.name] = [] if file is main else [main.name]
        for conda_name, package in self.packages.items():
            needed = (CondaSpec(text, "").name for text in package.info.depends)
            self.requires[self.names[conda_name]] = [self.names[name] for name in needed if name in self.names]
        self.target = self._with_its_python(target)

    def _with_its_python(self, target: Target) -> Target:
        python = self.packages.get("python")
        if python is None:
            return target
        _, label, build = split_conda_filename(python.file.filename)
        number = re.match(r"3\.\d+(\.\d+)?", label)
        if number is None or "pypy" in build or "graalpy" in build:
            raise InputError(f"only CPython 3 is supported, and the conda side has {python.file.filename}")
        interpreter = adjusted(target.interpreter, number[0] + ("t" if build.endswith("t") else ""), None)
        host = target.host
        if host and interpreter.platform.system == "linux":
            host = _PrefixHost(host, python, interpreter)
        elif host:  # its python is the one in the environment, even where that is of the version that runs abisolve
            host = DesktopHost(replace(interpreter, executable=None), target.rules, is_conda=True)
        return replace(target, interpreter=interpreter, host=host, identity=f"{target.identity} {python.file.filename}")


class CondaSide(NamedTuple):
    """The conda packages of a solution."""

    records: list[CondaRecord]
    prefix: Prefix
    channels: Channels
    taken: frozenset[str]  # the packages that are there in place of a wheel
    built: frozenset[str]  # and those that are there in place of an sdist

    def dated(self, file: PackageFile) -> PackageFile:
        """One of the solution's files. A conda package gets the time of its build, when its imports were tested."""
        times = (record.uploaded for record in self.records if record.filename == file.filename)
        return replace(file, uploaded=next(times, file.uploaded))

    def releases(self, name: str, specs: Iterable[CondaSpec], before: datetime | None) -> list[PackageFile]:
        """The first build of each release of a package, oldest first, as far as some specs and a cut-off admit it.

        Of python there is one for each minor version: its last release, with the time of its first.
        """
        package = self.prefix.conda_names[name]
        records = self.channels.matching(CondaSpec(package, ""))
        for spec in (spec for spec in specs if spec.name == package):
            admitted = set(self.channels.matching(spec))
            records = [record for record in records if record in admitted]
        found: dict[object, PackageFile] = {}
        for record in sorted(records, key=lambda record: record.uploaded or ""):
            is_in_time = not (before and record.uploaded) or datetime.fromisoformat(record.uploaded) < before
            if is_in_time and (version := parse_version(record.version)) and not version.is_prerelease:
                file = replace(conda_file(record.url, record.sha256, record.size), name=name, uploaded=record.uploaded)
                first = found.setdefault(key := version.release[:2] if package == "python" else version, file)
                if version > first.version:
                    found[key] = replace(file, uploaded=first.uploaded)
        return sorted(found.values(), key=lambda file: file.version)


class _PrefixHost:
    """The machine's libraries, with the environment's python executable."""

    def __init__(self, machine: Host, python: CondaPackage, interpreter: Interpreter) -> None:
        self._machine, self._python, self._interpreter = machine, python, interpreter
        self.at, self.find, self.versions_of = machine.at, machine.find, machine.versions_of

    @cached_property
    def runtime(self) -> Runtime:
        outer = self._machine.runtime
        for path in (path for path in self._python.listing.objects if path.startswith(f"{PREFIX}bin/python")):
            if isinstance(facts := self._python.object(path), SharedObject):
                runtime = runtime_of(
                    self._interpreter, facts, library_path=outer.library_path, assumed_libraries=outer.assumed_libraries
                )
                return runtime._replace(executable_path=f"{ENVIRONMENT}/{path.removeprefix(PREFIX)}")
        raise InputError(f"{self._python.file.filename} has no python executable that can be read")
