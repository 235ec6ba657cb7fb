"""Merge what pip's settings, the requirements files and the command line say about sources."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from abisolve.formats.requirements import Option
from abisolve.operations.settings import Settings
from abisolve.sources.filenames import normal_name
from abisolve.sources.pip_settings import PipSettings, default_index
from abisolve.sources.urls import without_credentials


@dataclass
class SourceOptions:
    """URLs here may hold credentials."""

    index: Option | None = None
    extra_indexes: list[Option] = field(default_factory=list)
    find_links: list[Option] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    switches: set[str] = field(default_factory=set)
    only_binary: set[str] = field(default_factory=set)
    no_binary: set[str] = field(default_factory=set)

    @property
    def indexes(self) -> list[str]:
        if "--no-index" in self.switches:
            return []
        return [
            self.index.value if self.index else default_index(),
            *(option.value for option in self.extra_indexes),
        ]

    def apply(self, option: Option) -> None:
        if option.name == "--index-url":
            self.index = option
        elif option.name in ("--extra-index-url", "--find-links"):
            known = self.find_links if option.name == "--find-links" else self.extra_indexes
            if all(other.value != option.value for other in known):
                known.append(option)
        elif option.name == "--trusted-host":
            self.trusted_hosts += [option.value] * (option.value not in self.trusted_hosts)
        elif option.name == "--only-binary":
            _control_format(option.value, self.only_binary, self.no_binary)
        elif option.name == "--no-binary":
            _control_format(option.value, self.no_binary, self.only_binary)
        else:
            self.switches.add(option.name)


def _control_format(value: str, chosen: set[str], other: set[str]) -> None:
    for name in filter(None, map(str.strip, value.split(","))):
        if name in (":all:", ":none:"):
            chosen.clear()
        if name == ":all:":
            other.clear()
        if name != ":none:":
            other.discard(normal_name(name))
            chosen.add(normal_name(name))


def merged(pip: PipSettings, settings: Settings, in_files: Iterable[Option]) -> SourceOptions:
    options = SourceOptions()
    for option in (*_from_pip(pip), *_from_settings(settings)):
        options.apply(option)
    for option in in_files:
        if option.name == "--index-url":
            options.extra_indexes.clear()  # as in pip, a file's index replaces all that came before it
        options.apply(option)
    for option in _from_settings(settings):
        options.apply(option)
    return options


def _option(name: str, value: str = "") -> Option:
    return Option(f"--{name}", value, without_credentials(value))


def _from_pip(pip: PipSettings) -> Iterator[Option]:
    for name in ("index-url", "extra-index-url", "find-links", "trusted-host", "only-binary", "no-binary"):
        yield from (_option(name, word) for word in pip.words(name))
    yield from (_option(name) for name in ("no-index", "pre", "prefer-binary") if pip.flag(name))


def _from_settings(settings: Settings) -> Iterator[Option]:
    if settings.index_url:
        yield _option("index-url", settings.index_url)
    for name in ("extra-index-url", "find-links", "only-binary", "no-binary"):
        yield from (_option(name, value) for value in getattr(settings, name.replace("-", "_")))
    yield from (_option(name) for name in ("no-index", "pre") if getattr(settings, name.replace("-", "_")))
