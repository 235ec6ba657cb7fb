"""What a project says of other packages' metadata: uv's `dependency-metadata` and `override-dependencies`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.requires_dist import EXTRA_TEST, requirement_text


class Override(NamedTuple):
    """A requirement that replaces those on the same project."""

    line: str
    package: str = ""  # whose requirements it replaces; empty for every package's
    version: str = ""  # empty for every release


class Amendments(NamedTuple):
    """Changes to the metadata of packages, which hold before any solver sees it."""

    stated: tuple[Metadata, ...] = ()  # each replaces a release's metadata; with no version, that of every release
    overrides: tuple[Override, ...] = ()

    def stated_for(self, name: str, version: str) -> Metadata | None:
        """The project's replacement for a release's metadata, if it has one for that release or for all."""
        entries = [entry for entry in self.stated if entry.name == name]
        wanted = _closest(version, [entry.version for entry in entries])
        return next((entry._replace(version=version) for entry in entries if entry.version == wanted), None)

    def overrides_for(self, name: str, version: str) -> dict[str, list[str]]:
        """The lines that replace a release's requirements, by the project that they are on."""
        wanted = _closest(version, [entry.version for entry in self.overrides if entry.package == name])
        found: dict[str, list[str]] = {}
        for scope in dict.fromkeys([("", ""), (name, wanted)]):
            lines = [entry.line for entry in self.overrides if (entry.package, entry.version) == scope]
            found |= {key: [line for line in lines if project_of(line) == key] for key in map(project_of, lines)}
        return found

    def added_to(self, name: str, version: str, requires: Iterable[str]) -> list[str]:
        """The overrides for this package alone that replace nothing. uv adds them to its requirements."""
        scoped = Amendments(overrides=tuple(entry for entry in self.overrides if entry.package))
        present = set(map(project_of, requires))
        overrides = scoped.overrides_for(name, version)
        return [line for project, lines in overrides.items() if project not in present for line in lines]

    def applied(self, metadata: Metadata) -> Metadata:
        """A package's metadata with the changes."""
        if not any(self):
            return metadata
        name, version = normal_name(metadata.name), metadata.version
        metadata = self.stated_for(name, version) or metadata
        overrides = self.overrides_for(name, version)
        lines = [new for line in metadata.requires for new in _replaced(line, overrides.get(project_of(line)))]
        return metadata._replace(requires=(*lines, *self.added_to(name, version, metadata.requires)))


def project_of(line: str) -> str:
    """The normalised name that a requirement starts with."""
    return normal_name(re.split(r"[^\w.-]", line.strip())[0])


def _closest(version: str, offered: list[str]) -> str:
    """The offered version that equals this one. With none, the empty string, which stands for every release."""
    return next((other for other in offered if other and parse_version(other) == parse_version(version)), "")


def _replaced(line: str, overrides: list[str] | None) -> Iterator[str]:
    """A requirement, or its overrides. They keep the extra that it belongs to, and nothing else of it."""
    if overrides is None:
        yield line
        return
    for extra in [name for sign, name in EXTRA_TEST.findall(line) if sign == "="] or [""]:
        for override in overrides:
            text, _, marker = override.partition(";")
            yield requirement_text(text.strip(), (), "", marker.strip(), extra)
