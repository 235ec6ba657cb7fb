"""Merge what pip's settings, the requirements files and the command line say about sources."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from abisolve.index.http import Http
from abisolve.index.network import NetworkSettings
from abisolve.index.pip_settings import PipSettings, default_index
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.metadata_overrides import Amendments
from abisolve.model.request import Settings
from abisolve.model.target import Interpreter, Target
from abisolve.model.urls import without_credentials
from abisolve.util.grouping import unique

_PAIRS = ("--only-binary", "--no-binary"), ("--all-releases", "--only-final")
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_LISTS = ("extra-index-url", "find-links", "trusted-host", "only-binary", "no-binary")
_KEYRING_PROVIDERS = ("auto", "disabled", "import", "subprocess")
# What uv's settings say of builds. The scope of each is a project, or empty for all.
BUILD_OPTIONS = (
    "--build-constraint",  # a file
    "--build-index",  # the URL of a route that a build asks first, though the lock's files need it last
    "--build-limit",  # one constraint
    "--build-requirement",
    "--matched-build-requirement",  # it must be the release that is locked
    "--build-variable",  # NAME=VALUE
    "--no-build-isolation",
)
_SWITCHES = ("no-index", "pre", "prefer-binary")


class Option(NamedTuple):
    """One of pip's options. `written` is its value as a lock may repeat it."""

    name: str
    value: str = ""
    written: str = ""
    is_ambient: bool = False  # it comes from pip's settings on this machine, and not from the request
    scope: str = ""  # for a setting that is not general: an index's URL or path, or a project's normalised name


class Route(NamedTuple):
    """An index that is asked before the usual ones. What it has is taken from it alone, as uv does."""

    url: str
    project: str | None = None  # the one project that it serves, whether or not it has it
    is_flat: bool = False  # it is a page or a folder of links
    is_last: bool = False  # it is asked after the usual ones, and only for what they lack


@dataclass
class Sources:
    """Where files come from, and which of them count. Its URLs may hold credentials."""

    settings: Settings
    python: Interpreter  # whose pip settings hold, and which builds sdists
    pip: PipSettings
    index: Option | None = None
    extra_indexes: list[Option] = field(default_factory=list)
    find_links: list[Option] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    switches: set[str] = field(default_factory=set)
    only_binary: set[str] = field(default_factory=set)
    no_binary: set[str] = field(default_factory=set)
    all_releases: set[str] = field(default_factory=set)
    only_final: set[str] = field(default_factory=set)
    exclude_newer: datetime | None = None
    cutoffs: dict[str, datetime | None] = field(default_factory=dict)  # by `Option.scope`. None switches it off
    routes: list[Route] = field(default_factory=list)
    # By project, the metadata that a lock gives for an sdist or a source tree. With it, nothing has to be built.
    stated: dict[str, Metadata] = field(default_factory=dict)
    amendments: Amendments = field(default_factory=Amendments)  # what a project says of packages' metadata
    build_options: list[Option] = field(default_factory=list)  # see BUILD_OPTIONS
    target: Target | None = None  # whose Python the metadata of sdists is for

    @property
    def indexes(self) -> list[str]:
        """The URLs of the indexes to search, the main one first."""
        if "--no-index" in self.switches:
            return []
        main = self.index.value if self.index else default_index()
        return [main, *(option.value for option in self.extra_indexes)]

    def connect(self, http: Http) -> tuple[str, ...]:
        """Give a client the trusted hosts and the logins of the `indexes`, and return their URLs without those."""
        http.trust(self.trusted_hosts)
        return unique(http.location(index).rstrip("/") for index in self.indexes)

    def with_files(self, options: Iterable[Option], routes: Iterable[Route] = ()) -> Sources:
        """New sources, with the options of the user's files between pip's settings and the command line."""
        merged = Sources(self.settings, self.python, self.pip, routes=list(routes), target=self.target)
        for option in (*_from_pip(self.pip), *_from_settings(self.settings)):
            merged._apply(option)
        for option in options:
            if option.name == "--index-url":
                merged.extra_indexes.clear()  # as in pip, a file's index replaces all that came before it
            merged._apply(option)
        for option in _from_settings(self.settings):
            merged._apply(option)
        return merged

    def _apply(self, option: Option) -> None:
        if option.name == "--index-url":
            self.index = option
        elif option.name in ("--extra-index-url", "--find-links"):
            known = self.find_links if option.name == "--find-links" else self.extra_indexes
            at = next((at for at, other in enumerate(known) if other.value == option.value), None)
            if at is None:
                known.append(option)
            elif known[at].is_ambient:
                known[at] = option
        elif option.name == "--exclude-newer":
            cutoff = None if option.value == "false" else _cutoff(option.value)
            if option.scope:
                self.cutoffs[option.scope] = cutoff
            else:
                self.exclude_newer = cutoff
        elif option.name == "--uploaded-prior-to":
            self.exclude_newer = _prior_to(option.value)
        elif option.name in BUILD_OPTIONS:
            self.build_options += [] if option in self.build_options else [option]
        elif option.name == "--trusted-host":
            self.trusted_hosts = list(dict.fromkeys([*self.trusted_hosts, option.value]))
        elif option.name in _OPPOSITES:
            chosen, other = (getattr(self, _attribute(name)) for name in (option.name, _OPPOSITES[option.name]))
            _choose(option.value, chosen, other)
        else:
            self.switches.add(option.name)


def _attribute(name: str) -> str:
    return name.removeprefix("--").replace("-", "_")


def _choose(value: str, chosen: set[str], other: set[str]) -> None:
    """Apply a value of an option such as `--no-binary` to its set and to that of its opposite, as pip does."""
    for name in filter(None, map(str.strip, value.split(","))):
        if name in (":all:", ":none:"):
            chosen.clear()
        if name == ":all:":
            other.clear()
        if name != ":none:":
            other.discard(normal_name(name))
            chosen.add(normal_name(name))


def read_sources(settings: Settings, python: Interpreter) -> Sources:
    """The sources that pip's settings and the command line name."""
    return Sources(settings, python, PipSettings.read(python.prefix)).with_files(())


def network_settings(sources: Sources, connections: int) -> NetworkSettings:
    settings, pip = sources.settings, sources.pip
    keyring = settings.keyring_provider or pip.text("keyring-provider") or "auto"
    if keyring not in _KEYRING_PROVIDERS:
        raise InputError(f"the keyring provider {keyring} is not one of {', '.join(_KEYRING_PROVIDERS)}")
    timeout = pip.number("timeout", NetworkSettings.timeout) if settings.timeout is None else settings.timeout
    retries = pip.number("retries", NetworkSettings.retries) if settings.retries is None else settings.retries
    if not (0 < timeout < 1e6 and 0 <= retries < 1e6):
        raise InputError("the timeout must be a positive number, and the retries cannot be negative")
    proxy = settings.proxy or pip.text("proxy")
    return NetworkSettings(
        offline=settings.offline,
        refresh=settings.refresh,
        reads_ahead=not os.environ.get("ABISOLVE_NO_READ_AHEAD"),
        connections=connections,
        timeout=timeout,
        retries=int(retries),
        cert=settings.cert or pip.text("cert"),
        client_cert=settings.client_cert or pip.text("client-cert"),
        proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
        keyring=keyring,
        trusted_hosts=tuple(sources.trusted_hosts),
    )


def _cutoff(text: str) -> datetime:
    """The first moment that is too new. A date includes that whole day in the local time zone, as in uv."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.combine(date.fromisoformat(text) + timedelta(days=1), time()).astimezone(UTC)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"the cut-off {text} is not a date (2026-12-24) or a time (2026-12-24T18:00:00Z)") from None


def _prior_to(text: str) -> datetime:
    """The same for pip's option, where a date means the start of that day and `P3D` three days ago."""
    if days := re.fullmatch(r"P(\d{1,5})D", text, re.IGNORECASE):
        return datetime.now(UTC) - timedelta(days=int(days[1]))
    return _cutoff(f"{text}T00:00:00" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text)


def _option(name: str, value: str = "") -> Option:
    return Option(f"--{name}", value, without_credentials(value))


def _from_pip(pip: PipSettings) -> Iterator[Option]:
    for name in ("index-url", *_LISTS, "all-releases", "only-final"):
        yield from (_option(name, word)._replace(is_ambient=True) for word in pip.words(name))
    yield from (_option(name) for name in _SWITCHES if pip.flag(name))
    if moment := pip.text("uploaded-prior-to"):
        yield _option("uploaded-prior-to", moment)


def _from_settings(settings: Settings) -> Iterator[Option]:
    if settings.index_url:
        yield _option("index-url", settings.index_url)
    if settings.exclude_newer is not None:
        yield _option("exclude-newer", settings.exclude_newer)
    for name in _LISTS:
        yield from (_option(name, value) for value in getattr(settings, _attribute(name)))
    yield from (_option(name) for name in _SWITCHES if getattr(settings, _attribute(name)))
