"""`Manager`: how `fix` writes bounds into a project's manifest, and has its manager lock it again."""

import ast
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import tomli

from abisolve.data.project_managers import tool_named
from abisolve.files.inputs.environment_yml import EnvironmentFile
from abisolve.files.inputs.locations import index_key
from abisolve.files.inputs.pyproject import ProjectFile
from abisolve.files.inputs.requirements import RequirementsFile
from abisolve.files.lockfile.extras_and_groups import Combination, Parts
from abisolve.files.lockfile.lock_format import has_conflict
from abisolve.index.sources import Sources
from abisolve.managers import read_project
from abisolve.managers.marks import MARK, bound_from, spell_mark, warn_of_stray_mark, with_mark
from abisolve.managers.project_lock import ProjectLock
from abisolve.managers.running import Attempt, Finished, run
from abisolve.managers.toml_text import Keys, Statement, TomlText
from abisolve.managers.watched import WatchedFile
from abisolve.model.bounds import BOUNDS_GROUP, Bound
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name
from abisolve.model.lock import Header, LockedPin
from abisolve.model.locked_releases import LockedRelease, ReleaseChange, SourcesSwapped, moves_between
from abisolve.model.request import StrPath
from abisolve.model.target import Interpreter
from abisolve.util.script_metadata import is_script
from abisolve.util.text import read_text

Build = Callable[[Path], Metadata]
Stated = tuple[RequirementsFile, EnvironmentFile | None]  # what a manifest asks of PyPI, and of conda
HasProject = Callable[[str, str], bool]  # whether a URL, taken as an index, has a page for a project


class Manager:
    """One project, with the program that locks it."""

    name: ClassVar[str]  # that of its row in data/project_managers.py
    lock_class: ClassVar[type[ProjectLock]]
    # The arguments of its program. The first three install nothing.
    lock_command: Sequence[str]  # brings the lock up to date, and moves no more pins than that takes
    check_command: Sequence[str]  # changes nothing, and fails if the lock is out of date
    upgrade_command: Sequence[str]  # moves the packages that follow it to their newest releases
    sync_command: Sequence[str] = ()  # this one installs the lock, and removes nothing
    run_command: ClassVar[Sequence[str]] = ("run",)  # runs a program in the project's environment, as it stands
    upgrade_prefix: ClassVar[str] = ""  # goes before each of their names
    outdated_sign: ClassVar[str] = ""  # is in the output of a failed check, if that can fail for other reasons too
    harmless_sign: ClassVar[str] = ""  # is in the output of a failed `sync_command` that has installed the lock
    has_environments: ClassVar[bool] = False  # each is solved apart, names its own Python, and has separate bounds
    offline_flags: ClassVar[Sequence[str]] = ()  # none: it cannot be kept from the network
    locks_scripts: ClassVar[bool] = False  # a manifest may be a script, whose lock is SCRIPT.lock
    bounds_key: ClassVar[Keys] = ("dependency-groups", BOUNDS_GROUP)  # the array that takes the bounds
    locks_one_url: ClassVar[bool] = False  # a package cannot have a source for each of several targets
    writes_and_fails: ClassVar[bool] = False  # it may end with an error after it has written its lock
    has_locked: ClassVar[bool] = True  # a program has made the lock, and built the sdists that this took
    pip_replaces_conda: ClassVar[bool] = False  # pip runs after conda, and overwrites a package that does not suit it
    kept_options: Sequence[str] = ()  # those that the lock was made with, and that the settings lack

    def __init__(self, manifest: Path, is_offline: bool = False) -> None:
        self.manifest = manifest
        tool = tool_named(self.name)
        self.title = tool.title
        self.lock = manifest.with_name(f"{manifest.name}.lock" if is_script(manifest) else tool.lock_name)
        self.dependencies_key: Keys = ("dependencies",) if is_script(manifest) else ("project", "dependencies")
        self._is_offline = is_offline
        self._named: set[str] = set()  # the sources that `fix` was given
        self.rewritten: list[Bound] = []  # the bounds that this run has added or removed

    @cached_property
    def watched_manifest(self) -> WatchedFile:
        return WatchedFile(self.manifest)

    @cached_property
    def watched_lock(self) -> WatchedFile:
        return WatchedFile(self.lock)

    @property
    def headers(self) -> list[Header]:
        """The targets that its lock is for, if that names any."""
        return []

    def use_sources(self, sources: Sources, has_project: HasProject) -> None:
        """Take note of the options of this run."""
        settings = sources.settings
        named = [*filter(None, [settings.index_url]), *settings.extra_index_url, *settings.find_links]
        self._named = set(map(index_key, named))

    def lock_options(self) -> list[str]:
        """Extra arguments for `lock_command`, which depend on the project."""
        return []

    def attempts(self) -> Iterable[Attempt]:
        """The ways to run the manager. The next is tried if one takes a package from the wrong source."""
        return [Attempt()]

    def is_swap(self, move: ReleaseChange, is_mending: bool) -> bool:
        """Whether a package that an index serves has gone to another source, though the user asked for no such thing.

        Unless `is_mending`, the manager is following the user's changes to the manifest.
        """
        leaves_named = move.changes_source and any(index_key(old.source) in self._named for old in move.before)
        return leaves_named or (is_mending and move.replaces_files)

    def releases(self) -> list[LockedRelease]:
        """All that the lock holds now, for any platform."""
        text, kind = self.lock_text(), self.lock_class
        return kind.reader(kind.releases)(self.lock, text) if text.strip() else []

    def lock_text(self) -> str:
        """The text of the lock, or nothing if it is not there."""
        text = read_text(self.lock) if self.lock.is_file() else ""
        if has_conflict(text):
            raise InputError(f"{self.lock} has a merge conflict; settle it, and lock again with {self.title}")
        return text

    @classmethod
    def manifest_in(cls, folder: Path) -> Path:
        """Where the manifest of a project in this folder would be."""
        return folder / "pyproject.toml"

    def is_named_by(self, document: Mapping[str, Any]) -> bool:
        """Whether a manifest with no lock beside it is written for this manager."""
        return self.name in document.get("tool", {})

    def stated(self, combination: Combination, interpreter: Interpreter, build: Build) -> Stated:
        """What the manifest asks for. The bounds, in their dependency group, only limit what is needed."""
        project, given = read_project(self.manifest, build, is_lenient=True), RequirementsFile()
        self.add_settings(project, given)
        groups = project.groups
        if project.is_package:
            given.requirements += project.requirements(combination.extras)
        given.requirements += [line for name in combination.groups if name in groups for line in project.group(name)]
        if BOUNDS_GROUP in groups:
            given.constraints += project.group(BOUNDS_GROUP)
        return given, None

    def parts(self, interpreter: Interpreter) -> Parts:
        """The extras and groups of the manifest, for when there is no lock to tell."""
        project = read_project(self.manifest, is_lenient=True)
        return Parts(project.stated_extras, [name for name in project.groups if name != BOUNDS_GROUP])

    def add_settings(self, project: ProjectFile, given: RequirementsFile) -> None:
        """Add the indexes and other options that the manager locks with."""
        project.add_settings(given)

    def holds_bounds(self, path: Keys) -> bool:
        """Whether a key of the manifest is one where this manager's bounds are written."""
        return path in (self.bounds_key, self.dependencies_key)

    def add_bound(self, toml: TomlText, bound: Bound, interpreter: Interpreter) -> None:
        """Write a bound, with its mark. One that adds a package goes among the project's dependencies."""
        is_dynamic = bound.is_dependency and "dependencies" in (toml.value(("project", "dynamic")) or ())
        if is_dynamic or (bound.is_dependency and toml.value(self.dependencies_key[:-1]) is None):
            advice = (
                f"{bound.held_by} needs {bound.name} and does not say so; add {bound} to the project's dependencies"
            )
            raise InputError(f"{advice}, which are not in this file", str(self.manifest))
        toml.add_item(self.dependencies_key if bound.is_dependency else self.bounds_key, str(bound), spell_mark(bound))

    def tidy(self, toml: TomlText, path: Keys) -> None:
        """Remove what was made for the bounds at a key, if none is left."""
        if isinstance(toml.value(path), list):
            toml.tidy_array(path, keep_empty=path == self.dependencies_key)
        toml.remove_if_empty(path[:-1])

    def after_source(self, toml: TomlText, name: str) -> None:
        """Remove what went with a project's source, one of which has just been removed."""

    def target_tag(self, interpreter: Interpreter) -> str:
        """A target as a mark names it."""
        markers = interpreter.markers
        return f"py{markers['python_version']}-{markers['sys_platform']}-{markers['platform_machine']}"

    def marker_for(self, pin: LockedPin | None) -> str:
        """The marker that a bound on a locked package must have, wherever it was found."""
        return ""

    def bounds(self) -> list[Bound]:
        """The bounds in the manifest that have abisolve's mark."""
        return [bound for bound, _ in self._marked(TomlText(self.manifest))]

    def rewrite(self, removed: Sequence[Bound], added: Sequence[Bound], interpreter: Interpreter) -> None:
        """Change the manifest in one step. The removed bounds are from `bounds`, and their lines may have moved."""
        with self.watched_manifest.changing():
            toml = TomlText(self.manifest)
            unwanted = {bound._replace(line=None) for bound in removed}
            paths = []
            for bound, statement in reversed(list(self._marked(toml))):
                if bound.line is not None and bound._replace(line=None) in unwanted:
                    toml.remove_lines(bound.line - 1, bound.line)
                    paths.append(statement.path)
            for name in {bound.name for bound in removed if bound.url}:
                self.after_source(toml, name)
            for bound in added:
                self.add_bound(toml, bound, interpreter)
            for path in dict.fromkeys(paths):
                self.tidy(toml, path)
            self.rewritten += [*removed, *added]
            toml.save()

    @property
    def can_run(self) -> bool:
        """Whether its program is installed, and may be run."""
        return bool(shutil.which(self.name)) and (not self._is_offline or bool(self.offline_flags))

    def is_up_to_date(self) -> bool:
        """Whether the lock is there, and is of the manifest as it stands."""
        if not self.lock.is_file():
            return False
        check = self._run(self.check_command)
        return not (check.code and self.outdated_sign in check.output)

    def relock(self, is_mending: bool = True) -> None:
        """Bring the lock up to date."""
        self._run_locking([*self.lock_command, *self.lock_options()], is_mending)

    def upgrade(self, names: Sequence[str]) -> None:
        """Let some packages move."""
        self._run_locking([*self.upgrade_command, *(self.upgrade_prefix + name for name in names)], is_mending=True)

    @property
    def install_command(self) -> list[str]:
        """How its users install the lock."""
        return [self.name, *self.sync_command[:1]]

    def project_name(self) -> str:
        """The name under which the project itself is installed, if it has one."""
        return read_project(self.manifest, is_lenient=True).name or ""

    def find_environment(self, python: StrPath | None) -> Path | None:
        """The folder of the environment that `sync` would change. The manager may make an empty one.

        `python` is from `--python`. None is for an environment that only `sync` can make, or tell.
        """
        if not self.sync_command:
            raise InputError(f"--sync is not for {self.title}'s projects")
        code = "import sys; print('prefix', ascii(sys.prefix))"
        finished = self._run([*self.run_command, "python", "-I", "-c", code], Attempt())
        if finished.code or not (printed := re.search(r"(?m)^prefix (['\"].*)$", finished.output)):
            raise finished.error
        return Path(ast.literal_eval(printed[1]))

    def environment_folder(self, name: str) -> Path | None:
        """Where one of several environments is kept."""
        return None

    def sync(self, prefix: Path | None, name: str = "") -> Path | None:
        """Install the lock, or its environment of some name. Return the folder, if that is known."""
        finished = self._run([*self.sync_command, *self.sync_options(prefix, name)])
        if finished.code and not (self.harmless_sign and self.harmless_sign in finished.output):
            raise finished.error
        return prefix

    def sync_again(self, prefix: Path) -> bool:
        """Upgrade what `sync` has kept in an environment, though it is older than the lock's. False if none can be."""
        return False

    def sync_options(self, prefix: Path | None, name: str) -> list[str]:
        """Extra arguments for `sync_command`."""
        return []

    def _run_locking(self, arguments: Sequence[str], is_mending: bool) -> None:
        """Run a command that writes the lock. Raise SourcesSwapped if the packages cannot keep their sources."""
        refusal = None
        for attempt in self.attempts():
            data, releases = self.watched_lock.contents(), self.releases()
            with self.watched_lock.changing():
                finished = self._run(arguments, attempt)
            if finished.code:
                if self.watched_lock.contents() != data and self._did_another_write_lock(finished):
                    self.watched_lock.disown()
                raise refusal or finished.error
            moves = [move for move in moves_between(releases, self.releases()) if move.before and move.after]
            moves = [move for move in moves if not any(side.is_direct for side in (*move.before, *move.after))]
            if not (swaps := [move for move in moves if self.is_swap(move, is_mending)]):
                return
            refusal = refusal or SourcesSwapped(self.title, swaps)
            self.watched_lock.put_back(data)
        assert refusal is not None
        raise refusal

    def _did_another_write_lock(self, failed: Finished) -> bool:
        """Whether a lock that changed during a command which failed is someone else's work."""
        try:
            return failed.code > 0 and not self.writes_and_fails and bool(self.releases())
        except InputError:  # half written, as on a full disk
            return False

    def _run(self, arguments: Sequence[str], attempt: Attempt | None = None) -> Finished:
        if (program := shutil.which(self.name)) is None:
            raise InputError(f"{self.title} locks this project, and `{self.name}` is not on the PATH; install it")
        if not self.can_run:
            raise InputError(f"{self.title} cannot be kept from the network; with --offline, only --check works")
        flags = self.offline_flags if self._is_offline else ()
        attempt = attempt or next(iter(self.attempts()))
        words = [self.name, *flags, *arguments, *attempt.arguments]
        return run(os.path.abspath(program), words, self.manifest.parent, attempt.variables)

    def _marked(self, toml: TomlText) -> Iterator[tuple[Bound, Statement]]:
        """Each line that holds one bound and a mark, with the statement that it belongs to."""
        marks = {number: mark for number, line in enumerate(toml.lines) if (mark := MARK.search(line))}
        statements = toml.statements() if marks else []
        for number, mark in marks.items():
            entry = mark.string[: mark.start()].strip()
            statement = next((found for found in statements if found.start <= number < found.end), None)
            if not entry or entry.startswith("#") or statement is None or not self.holds_bounds(statement.path):
                continue
            try:
                bound = self._read_bound(entry, statement, toml.value(statement.path))
            except (ValueError, TypeError, LookupError):
                warn_of_stray_mark(self.manifest, number + 1)
            else:
                yield with_mark(bound, mark)._replace(line=number + 1), statement

    def _read_bound(self, entry: str, statement: Statement, value: Any) -> Bound:
        """The bound that a line states, as an item of an array or as a key. Raise ValueError if it is neither."""
        if isinstance(value, list):
            (value,) = tomli.loads(f"items = [{entry}]")["items"]
            if isinstance(value, str):
                return bound_from(value)
        else:
            tomli.loads(entry)  # the whole statement is on this line
        table = value if isinstance(value, dict) else {"version": value}
        if "url" in table:
            marker = table.get("marker") or table.get("markers", "")
            return Bound(normal_name(statement.path[-1]), "", marker=marker, url=str(table["url"]))
        specifier = "".join(str(table["version"]).split()).removeprefix("*")
        return Bound(normal_name(statement.path[-1]), specifier, marker=table.get("markers", ""))
