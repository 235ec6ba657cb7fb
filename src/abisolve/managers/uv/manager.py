"""uv. A bound is an item of `[tool.uv] constraint-dependencies`, at the root of the workspace."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, permutations
from pathlib import Path
from typing import Any

from abisolve.files.inputs.locations import index_key, index_option
from abisolve.files.inputs.manifest import blaming
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Combination, Parts
from abisolve.index.pip_settings import default_index
from abisolve.index.sources import Option, Route, Sources
from abisolve.managers import read_project
from abisolve.managers.base import Build, HasProject, Manager, Stated
from abisolve.managers.cutoffs import cutoff_option
from abisolve.managers.running import Attempt
from abisolve.managers.toml_text import Keys, Statement, TomlText
from abisolve.managers.uv import prebuilt
from abisolve.managers.uv.config import uv_config
from abisolve.managers.uv.lock import UvLock, has_part
from abisolve.managers.uv.manifest import UvSettings
from abisolve.managers.uv.workspace import UvProject
from abisolve.model.bounds import Bound
from abisolve.model.filenames import normal_name
from abisolve.model.locked_releases import LockedRelease, ReleaseChange
from abisolve.model.request import StrPath
from abisolve.model.target import Interpreter
from abisolve.model.urls import display, local_path, relative_path, to_url, userinfo
from abisolve.util.grouping import grouped
from abisolve.util.script_metadata import is_script

_MAX_ORDERS = 6
# By its key in the `[options]` of a lock, the setting that chooses among versions.
_SETTINGS = {
    "resolution-mode": "resolution",
    "prerelease-mode": "prerelease",
    "prerelease-package": "prerelease-package",
    "fork-strategy": "fork-strategy",
    "exclude-newer": "exclude-newer",
    "exclude-newer-package": "exclude-newer-package",
}


class UvOptions:
    """The options that make uv lock again as it did before, and the sources that `fix` itself was given.

    `uv lock --default-index URL` leaves no trace in the manifest. A plain `uv lock` would then take the same names from
    another index, and `uv lock --check` would already ask that index for them.
    """

    def __init__(
        self,
        manifest: Path,
        releases: Sequence[LockedRelease],
        recorded: Mapping[str, Any],
        sources: Sources,
        has_project: HasProject,
    ) -> None:
        """`releases` are those of the lock that no manifest ties to a source, and `recorded` is its `[options]`."""
        self._config, self._folder, settings = uv_config(manifest), manifest.parent, sources.settings
        self._known = [*sources.indexes, *(option.value for option in sources.find_links)]
        self._flags = list(_flags(recorded, self._config))
        self._locked = grouped((release.source, release.name) for release in releases)  # by source, its packages
        indexes = self._config.get("index", ())
        defaults = (index["url"] for index in indexes if index.get("default"))
        main = str(next(defaults, self._config.get("index-url") or default_index()))
        searched = [index["url"] for index in indexes if not (index.get("explicit") or index.get("default"))]
        searched += [main, *self._config.get("extra-index-url", ()), *self._config.get("find-links", ())]
        locked, configured = set(map(index_key, self._locked)), set(map(index_key, searched))
        self.lost = [url for url in self._locked if index_key(url) not in configured]
        self._links = [url for url in self.lost if self._is_flat(url, settings.find_links, has_project)]
        # An index that serves few packages is more likely to have been asked first.
        self._indexes = sorted(set(self.lost).difference(self._links), key=lambda url: (len(self._locked[url]), url))

        def unlocked(urls: Collection[str]) -> list[str]:
            return [url for url in urls if index_key(url) not in locked | configured]

        self._new_indexes = unlocked([*settings.extra_index_url, *filter(None, [settings.index_url])])
        self._new_links = unlocked(settings.find_links)
        self._default: str | None = None
        if not locked:
            self._default = settings.index_url if settings.index_url in self._new_indexes else None
        elif index_key(main) not in locked:  # then one of the others stood in its place
            named = [url for url in self._indexes if index_key(url) == index_key(settings.index_url or "")]
            others = [url for url in self._indexes if index_key(url) not in map(index_key, settings.extra_index_url)]
            self._default = next(reversed(named or others), None)
        if len(self._links) == len(self._locked) and not self._new_indexes and (self._links or settings.no_index):
            self._flags.append("--no-index")

    @property
    def kept(self) -> list[str]:
        """What is taken from the lock, as uv's options, for a message."""
        words = [f"--find-links={display(url)}" for url in self._links]
        words += [f"--{'default-index' if url == self._default else 'index'}={display(url)}" for url in self._indexes]
        return words + self._flags if self._locked else []

    def attempts(self) -> Iterator[Attempt]:
        """The ways to run uv, the likeliest first. A lock does not say in which order its indexes were asked."""
        first = [url for url in (*self._new_indexes, *self._indexes) if url != self._default]
        yield self._attempt(first, self._default, [*self._links, *self._new_links])
        indexes = [url for url in self._locked if url not in self._links]
        for order in islice(permutations(indexes), _MAX_ORDERS) if self._locked else ():
            yield self._attempt(order, self._default, self._links)

    def add_to(self, given: RequirementsFile) -> None:
        """Have abisolve's solver look where uv will, and with the lock's cut-off."""
        if self._default:
            given.options.append(index_option(self._with_login(self._default), is_main=True))
        # Variables and the user's uv.toml name indexes too, and there may be no lock yet to show them.
        indexes = [index for index in self._config.get("index", ()) if not index.get("explicit")]
        defaults = (index["url"] for index in indexes if index.get("default") and index.get("format") != "flat")
        known = {index_key(option.value) for option in given.options}
        if (main := next(defaults, self._config.get("index-url"))) and index_key(main) not in known:
            given.options.insert(0, index_option(main, is_main=True))
        others = [Route(row["url"], is_flat=row.get("format") == "flat") for row in indexes if not row.get("default")]
        others += map(Route, self._config.get("extra-index-url", ()))
        known.update(index_key(route.url) for route in given.routes if not route.project)
        given.routes += [route for route in others if index_key(route.url) not in known]
        links = [*self._links, *self._config.get("find-links", ())]
        given.options += [Option("--find-links", url, display(url)) for url in map(self._with_login, links)]
        given.routes += [Route(url, name, url in self._links) for url in self.lost for name in self._locked[url]]
        for flag, _, value in (text.partition("=") for text in self._flags):
            if flag == "--no-index":
                given.options.append(Option(flag))
            elif flag == "--exclude-newer":
                given.options.append(cutoff_option(value))

    def _attempt(self, indexes: Sequence[str], default: str | None, links: Sequence[str]) -> Attempt:
        """Sources go into variables, since other users of the machine can read a login on a command line."""

        def spelt(url: str) -> str:
            if (path := local_path(to_url(url))) is None:
                return self._with_login(url)
            place = os.path.join(".", relative_path(path, self._folder.resolve()))  # as the lock will have it
            return to_url(url) if {" ", ","} & set(place) else place

        variables = {"UV_DEFAULT_INDEX": spelt(default)} if default else {}
        for name, urls, separator in (("UV_INDEX", indexes, " "), ("UV_FIND_LINKS", links, ",")):
            if urls:
                variables[name] = separator.join(filter(None, [*map(spelt, urls), os.environ.get(name)]))
        return Attempt(self._flags, variables)

    def _with_login(self, url: str) -> str:
        """A URL of the lock, with the login that abisolve's options or pip's settings have for it."""
        logins = (userinfo(other) for other in self._known if index_key(other) == index_key(url))
        login = next(filter(None, logins), None)
        return url.replace("://", f"://{login}@", 1) if login and not userinfo(url) else url

    def _is_flat(self, url: str, find_links: Sequence[str], has_project: HasProject) -> bool:
        """Whether a source of the lock is a list of links. uv records it as it does an index."""
        if url.endswith(".html") or index_key(url) in map(index_key, find_links):
            return True
        if path := local_path(url):
            return not any((path / name).is_dir() for name in self._locked[url])
        return not any(has_project(self._with_login(url), name) for name in self._locked[url])


def _flags(recorded: Mapping[str, Any], config: Mapping[str, Any]) -> Iterator[str]:
    """The options for what a lock has recorded and the settings do not speak of. uv would discard every pin."""
    for key, setting in _SETTINGS.items():
        value = recorded.get(f"{key}-span", recorded.get(key))
        if isinstance(value, dict):
            for name in sorted(value.keys() - config.get(setting, {}).keys()):
                entry = value[name].get("span") if isinstance(value[name], dict) else value[name]
                yield f"--{setting}={name}={'false' if entry is False else entry}"
        elif value and setting not in config:
            yield f"--{setting}={value}"


class Uv(Manager):
    """A project, a workspace or a script that uv locks."""

    name, lock_class = "uv", UvLock
    lock_command = upgrade_command = ("lock",)
    check_command = ("lock", "--check")
    sync_command = ("sync", "--frozen", "--inexact")
    run_command = ("run", "--no-sync")
    upgrade_prefix = "--upgrade-package="
    offline_flags = ("--offline",)
    locks_scripts = True
    bounds_key = ("tool", "uv", "constraint-dependencies")
    _options: UvOptions
    _tied: set[str]  # the packages whose source a manifest names

    @classmethod
    def manifest_in(cls, folder: Path) -> Path:
        return UvProject(folder / "pyproject.toml").manifests()[0]

    def stated(self, combination: Combination, interpreter: Interpreter, build: Build) -> Stated:
        given = RequirementsFile()
        projects = [read_project(path, build, is_lenient=True) for path in UvProject(self.manifest).manifests()]
        members = {project.name for project in projects}
        wheels = {bound.url for bound in self.bounds() if bound.url}
        for project in projects:
            # A source takes the user's range off a requirement, so abisolve's own are left to the caller.
            root = (member := UvProject(project.path)).root
            for entries in root.sources.values():
                entries[:] = [
                    entry for entry in entries if not (isinstance(entry, dict) and entry.get("url") in wheels)
                ]
            settings = UvSettings(member, interpreter.markers, given, is_lenient=True)
            has = partial(has_part, combination.variant, project.name)
            groups = [group for group in combination.groups if group in project.groups and has("group", group)]
            extras = [extra for extra in combination.extras if has("extra", extra)]
            is_installed = (project.name or is_script(project.path)) and has("project")
            lists = {group: project.group(group) for group in groups}
            for group, lines in [*([(None, project.requirements(extras))] if is_installed else []), *lists.items()]:
                # The requirements of every member are here, so none has to be built to learn them.
                others = [line for line in lines if normal_name(line.requirement.name) not in members]
                given.requirements += settings.with_sources(others, extras, group)
        # Each member has brought the root's.
        given.constraints = list({(str(line.requirement), line.place): line for line in given.constraints}.values())
        self._options.add_to(given)
        return given, None

    def parts(self, interpreter: Interpreter) -> Parts:
        root = UvProject(self.manifest)
        projects = [read_project(path, is_lenient=True) for path in root.manifests()]
        with root.reading("tool.uv.conflicts"):
            conflicts = [
                [(kind, normal_name(item[kind])) for item in rivals for kind in ("extra", "group") if kind in item]
                for rivals in root.table.get("conflicts", ())
            ]
        extras = sorted({name for project in projects for name in project.stated_extras})
        return Parts(extras, sorted({name for project in projects for name in project.groups}), conflicts=conflicts)

    def lock_options(self) -> list[str]:
        """Where a source has gone, uv would keep to the sdist that it has locked, and miss the index's new wheels."""
        left = {bound.name for bound in self.bounds() if bound.url}
        return [self.upgrade_prefix + name for name in sorted({b.name for b in self.rewritten if b.url} - left)]

    def find_environment(self, python: StrPath | None) -> Path | None:
        return None if is_script(self.manifest) else super().find_environment(python)  # a script's is in uv's cache

    def sync_options(self, prefix: Path | None, name: str) -> list[str]:
        """If uv wanted another Python, it would delete the environment."""
        return [f"--python={prefix}"] if prefix else []

    def holds_bounds(self, path: Keys) -> bool:
        return super().holds_bounds(path) or path[:-1] == prebuilt.SOURCES

    def add_bound(self, toml: TomlText, bound: Bound, interpreter: Interpreter) -> None:
        if bound.url:
            prebuilt.add_source(toml, bound)
        else:
            super().add_bound(toml, bound, interpreter)

    def after_source(self, toml: TomlText, name: str) -> None:
        if not any(bound.url and bound.name == name for bound, _ in self._marked(toml)):
            prebuilt.remove_companions(toml, name)

    def _marked(self, toml: TomlText) -> Iterator[tuple[Bound, Statement]]:
        for bound, statement in super()._marked(toml):
            requires = prebuilt.stated_requirements(toml, bound.name) if bound.url else ()
            yield bound._replace(requires=requires or ()), statement

    def use_sources(self, sources: Sources, has_project: HasProject) -> None:
        super().use_sources(sources, has_project)
        recorded, self._tied = UvLock.reader(UvLock.made_with)(self.lock, self.lock_text())
        self._tied |= {name for path in UvProject(self.manifest).manifests() for name in UvProject(path).sources}
        free = [release for release in self.releases() if not release.is_direct and release.name not in self._tied]
        with blaming("a setting", "uv", str(self.manifest)):
            self._options = UvOptions(self.manifest, free, recorded, sources, has_project)
        self.kept_options = self._options.kept

    def attempts(self) -> Iterable[Attempt]:
        script = [f"--script={self.manifest.name}"] if is_script(self.manifest) else []
        return (attempt._replace(arguments=[*attempt.arguments, *script]) for attempt in self._options.attempts())

    def is_swap(self, move: ReleaseChange, is_mending: bool) -> bool:
        is_guessed = bool(self._options.lost) and move.name not in self._tied
        return (is_guessed and move.changes_source) or super().is_swap(move, is_mending)


MANAGER = Uv
