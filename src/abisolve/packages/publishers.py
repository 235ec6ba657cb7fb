"""The pages on which publishers and third parties keep wheels that no index has, and which of them may be read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from abisolve.data.project_names import PUBLIC_FILES
from abisolve.index.finder import ProjectReleases
from abisolve.index.pip_settings import default_index
from abisolve.model.errors import AccessError, InputError
from abisolve.model.package_file import PackageFile
from abisolve.model.rules import PrebuiltRule, Rules
from abisolve.model.urls import display
from abisolve.packages.repository import Repository
from abisolve.util.caching import cached_method
from abisolve.util.words import listed

_FIELD = re.compile(r"\{(\w+)\}")


class PageFields(NamedTuple):
    """The values for the fields of a rule's page. A page that needs one which is None is not read."""

    version: Version | None = None
    torch: Version | None = None
    backend: str | None = None


class PageWheels(NamedTuple):
    """The wheels that one page has of one project."""

    usable: Sequence[PackageFile] = ()  # by the target
    names: Sequence[tuple[Version, str]] = ()  # the version and file name of each, for any Python and platform


def has_field(rule: PrebuiltRule, field: str) -> bool:
    """Whether a rule's page depends on a field. `torch` stands for `torch_minor` too."""
    return "{" + field in rule.page


class Publishers:
    """The pages that one request allows. `remembered` are those from which the earlier lock took each project."""

    def __init__(self, repository: Repository, rules: Rules, remembered: Mapping[str, Sequence[str]]) -> None:
        settings = repository.sources.settings
        names = [name.strip() for text in settings.prebuilt_from for name in text.split(",")]
        if unknown := [name for name in names if name not in rules.collections]:
            raise InputError(f"--prebuilt-from {unknown[0]} is not {listed(rules.collections, 'or')}")
        self._repository, self._rules, self._remembered = (
            repository,
            rules,
            {} if settings.prebuilt is False else remembered,
        )
        self._collections = [None, *names] if settings.prebuilt else [*names]
        self.private: dict[str, str] = {}  # the projects whose rules were passed over, each with its index

    @cached_method
    def rules_for(self, name: str) -> list[PrebuiltRule]:
        """The rules whose pages may be read for a project, the publisher's first."""
        rules = [rule for collection in self._collections for rule in self._rules.prebuilt(name, collection)]
        rules = rules or [PrebuiltRule((name,), page) for page in self._remembered.get(name, ())]
        if not rules or self._repository.project(name).bans_wheels:
            return []
        indexes = [self._private_index(name, rule) for rule in rules]
        if index := next(filter(None, indexes), None):
            self.private[name] = display(index)
        return [rule for rule, index in zip(rules, indexes, strict=True) if not index]

    def _private_index(self, name: str, rule: PrebuiltRule) -> str | None:
        """The index that makes a project the user's, if one does. A page's project may only share its name.

        An index is public if it is PyPI or has PyPI's files of the project. The user's rule vouches for the main one,
        where that stands in for PyPI.
        """
        locations = self._repository.finder.locations
        if route := next((route for route in locations.routes if route.project == name), None):
            return route.url
        indexes = {*locations.indexes, *(route.url for route in locations.routes)}
        everywhere = list(self._repository.project(name).all_links())
        # Find-links beside an index hold builds of its project. Without one, they may hold a project of the user's.
        links = [entry for entry in everywhere if entry[1] in indexes] or (everywhere if rule.is_shipped else [])
        pypi = default_index().rstrip("/")
        vouched = {pypi, *(() if rule.is_shipped or pypi in locations.indexes else locations.indexes[:1])}
        mirrors = {index for _, index, link in links if link.sha256 and link.sha256 == PUBLIC_FILES.get(name)}
        # PyPI takes no local version, so an index that has one is more than a mirror.
        public = vouched | (mirrors - {index for version, index, _ in links if version.local})
        known = {link.sha256 for _, index, link in links if index in public and link.sha256}
        return next((index for _, index, link in links if index not in public and link.sha256 not in known), None)

    @cached_method
    def wheels(self, name: str, rule: PrebuiltRule, fields: PageFields) -> PageWheels:
        """A project's wheels on the first spelling of a rule's page that has any."""
        for url in _spellings(rule.page, name, fields):
            try:
                found = self._on_page(url, name, is_root="{project}" not in rule.page)
            except AccessError as error:
                error.add_note(f"that is where --prebuilt looks for {name}; --no-prebuilt locks without such pages")
                raise
            if found.names:
                return found
        return PageWheels()

    def _on_page(self, address: str, name: str, is_root: bool) -> PageWheels:
        """The wheels on a page. If it `is_root`, it may be the root of a simple index."""
        finder, http = self._repository.finder, self._repository.session.http
        url = http.location(address)
        http.credentials.withhold_default(url, finder.locations.indexes)
        offers = finder.on_optional_page(url, name)
        if not offers and is_root and not re.search(r"\.(html?|json)$|\?|/releases(/|$)", url):
            offers = finder.on_optional_page(f"{url.rstrip('/')}/{name}/", name)
        project = ProjectReleases(name, offers, finder.file_filter, ())
        usable: list[PackageFile] = []
        names = []
        for version in project.versions:
            is_too_new, yanked = self._on_the_index(name, Version(version.public))
            if not is_too_new:
                wheels = (file for file in project.files(version) if file.is_wheel)
                usable += wheels if yanked is None else (replace(file, yanked=yanked) for file in wheels)
                names += [(version, filename) for filename in project.filenames(version) if filename.endswith(".whl")]
        for file in usable:
            http.credentials.withhold_default(file.url, finder.locations.indexes)
        return PageWheels(usable, names)

    def _on_the_index(self, name: str, release: Version) -> tuple[bool, str | None]:
        """Whether a release is past the cut-off, and why it was yanked. Pages seldom say, and its sdist tells."""
        project = self._repository.project(name)
        is_too_new = release in project.versions and not project.filenames(release)
        reasons = [file.yanked for file in project.files(release)]
        return is_too_new, reasons[0] if reasons and None not in reasons else None


def _spellings(page: str, name: str, fields: PageFields) -> list[str]:
    """The URLs that a page may have. Publishers file torch 2.4.1 under 2.4.0 too, and torch 2.4 under 2.4.0."""
    values = {"project": name, "version": fields.version, "backend": fields.backend}
    spellings: list[Mapping[str, object]] = [values]
    if torch := fields.torch:
        minor = f"{torch.major}.{torch.minor}"
        pairs = (torch.base_version, minor), (f"{minor}.0", f"{minor}.0")
        spellings = [values | {"torch": exact, "torch_minor": series} for exact, series in pairs]
    if not all(map(spellings[0].get, _FIELD.findall(page))):
        return []
    return list(dict.fromkeys(_filled(page, spelling) for spelling in spellings))


def _filled(page: str, values: Mapping[str, object]) -> str:
    return _FIELD.sub(lambda field: str(values[field[1]]), page)
