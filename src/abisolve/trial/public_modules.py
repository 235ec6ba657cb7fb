"""The console scripts and public modules of a requested package: which to try, and which of their failures count.

Many of these modules fail in a sound environment, since they are for an extra, for another platform, or for a program
that has been set up. So a failure counts only if it points to a package that this one requires.
"""

import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PathDistribution
from typing import NamedTuple

import stdlibs

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.data.standard_library import dropped_in
from abisolve.environment.distribution import InstalledPackage
from abisolve.facts.extract.main_modules import module_name
from abisolve.facts.extract.names.needs import is_public, is_test, platforms_without, top_of
from abisolve.facts.extract.syntax.imports import files_of
from abisolve.facts.extract.syntax.outline import without_prose
from abisolve.link.names.unmet import is_named_like
from abisolve.model.filenames import normal_name
from abisolve.model.requires_dist import requirements_of
from abisolve.model.trial_results import Failure
from abisolve.trial.child_process import ImportOutcome
from abisolve.trial.child_script import ABI_FAULT
from abisolve.util.grouping import grouped

MAX_DEEP_BYTES = 1 << 20  # of the modules that are not directly in a main one. The shallowest are taken
_ENTRY_POINT = re.compile(r"\s*([\w.]+)\s*(?::\s*([\w.]+)\s*)?(\[.*\])?\s*")
# A statement outside any function or `if`, with which a module starts a program as it is imported.
_STARTS_A_PROGRAM = re.compile(
    r"^(?:while (?:True|1):|raise SystemExit|(?:[\w.]+ *= *)?(?:\w+(?:\(\))?\.)*"
    r"(?:_?main|cli|run|exit|mainloop|serve_forever|exec_|execute_from_command_line|parse_(?:known_)?args)\()",
    re.MULTILINE,
)
# How code fails that has looked for an optional package, and found none. The script `transformers` has a NameError, and
# kombu sets `redis = None`.
_WITHOUT_AN_EXTRA = re.compile(r"ImportError|NameError|SystemExit|.*NoneType")
# And how a program fails that lacks its settings: mostly with an exception of its own.
_NOT_SET_UP = re.compile(r"\w+\.\w|SystemExit|(?:Key|OS|FileNotFound|Permission)Error")
_OTHER_SYSTEM = re.compile(r"\b(?:windows|win32|macos|mac os|os ?x|darwin|linux|posix|unix|platforms?)\b", re.I)
# By `sys.platform`, the words in a module's name that reserve it for that system.
_MODULES_OF = {"win32": {"windows", "win32", "win", "nt"}, "darwin": {"darwin", "macos", "osx"}, "linux": {"linux"}}


class Script(NamedTuple):
    """The console scripts and GUI scripts that share an entry point, as `pip` and `pip3` do."""

    names: tuple[str, ...]  # the one that is named after the package comes first
    is_for_an_extra: bool


class PublicModules:
    """One package's scripts and public modules.

    `main` are its main modules, `extensions` the paths of its extension modules, and `required` the packages that it
    requires at any depth.
    """

    def __init__(
        self,
        package: InstalledPackage,
        main: Sequence[str],
        extensions: Collection[str],
        required: Collection[str],
        markers: Mapping[str, str],
    ) -> None:
        self._package, self._required = package, required
        self._extensions = set(map(module_name, extensions))
        declared = requirements_of(package.metadata, ["", *package.metadata.extras], markers)
        self._optional = {need.name for need in declared}.difference(required)
        scripts = sorted(self._scripts(), key=lambda script: normal_name(script[1][0]) != package.name)
        self.scripts = {  # by entry point, as in `flask.cli:main`
            entry: Script(tuple(name for name, _ in same), same[0][1]) for entry, same in grouped(scripts).items()
        }
        files, folders = package.file_sizes(), tuple(f"{top_of(name)}/" for name in main)
        paths = (path for path in files if path.startswith(folders) and is_public(path) and not is_test(path))
        # A loose file in a folder with no __init__.py is as often data, or a template, as it is a module.
        sources = (path for path in paths if path in extensions or self._is_in_a_package(path))
        found = {name: path for path in sources if (name := module_name(path)) and name not in main}
        self.count, self.modules = len(found), list(self._chosen(found, main))

    def _is_in_a_package(self, path: str) -> bool:
        return path.endswith(".py") and f"{path.rpartition('/')[0]}/__init__.py" in self._package.file_sizes()

    def _scripts(self) -> Iterator[tuple[str, tuple[str, bool]]]:
        """Each script's entry point, with its name and whether it is for an extra."""
        for path in self._package.file_sizes():
            if re.fullmatch(r"[^/]+-info/entry_points\.txt", path):
                with suppress(OSError, ValueError, TypeError):  # an installer would have made no script of it either
                    for entry in PathDistribution(self._package.place(path).parent).entry_points:
                        match = _ENTRY_POINT.fullmatch(entry.value)
                        if match and entry.group in ("console_scripts", "gui_scripts"):
                            yield f"{match[1]}:{match[2] or ''}", (entry.name, bool(match[3]))

    def _chosen(self, paths: Mapping[str, str], main: Sequence[str]) -> Iterator[str]:
        """The modules next to the top, the extension modules, and as many others as are quick to import."""
        left = MAX_DEEP_BYTES
        for name in sorted(paths, key=lambda name: (name.count("."), name)):
            is_deep = name.rpartition(".")[0] not in main and name not in self._extensions
            left -= self._package.file_sizes()[paths[name]] * is_deep
            if left >= 0 or not is_deep:
                yield name

    def starts_a_program(self, subject: str) -> bool:
        """Whether the module of a subject seems to run a program as it is imported."""
        for path in files_of(subject.partition(":")[0].replace(".", "/")):
            with suppress(OSError):
                return bool(_STARTS_A_PROGRAM.search(without_prose(self._package.place(path).read_bytes())))
        return False

    def counted(self, failure: Failure, outcome: ImportOutcome, used: Sequence[str]) -> Failure | None:
        """A failure as it counts, or None if it is no fault of the lock. `used` are the packages that the code uses."""
        script, package = self.scripts.get(failure.subject), self._package.name
        # A package is of no use without the program that it is named after.
        is_vital = script is not None and not script.is_for_an_extra and normal_name(script.names[0]) == package
        failure = failure._replace(is_side_module=outcome.is_inexact or not is_vital)
        failure = failure._replace(script=script.names[0] if script else "")
        if not all(name == package or name in self._required for name in (*failure.traceback, *failure.named[:1])):
            return None
        if failure.absent:
            return self._for_an_absent_module(failure, failure.absent, is_vital)
        others = set(self._required) - {package}
        is_blamed = not others.isdisjoint([*failure.named, *failure.traceback[:1]])
        if not (is_blamed or outcome.named or _WITHOUT_AN_EXTRA.match(failure.error)):
            failure = failure._replace(named=(*failure.named, *(name for name in used if name in others)))
        is_suspected = is_blamed or not others.isdisjoint(failure.named)
        if script and not script.is_for_an_extra and (is_blamed or not _OTHER_SYSTEM.search(failure.error)):
            # No extra brings back a name that Python itself has dropped.
            is_pythons = any(name.partition(".")[0] in stdlibs.module_names for name in outcome.named)
            may_lack_an_extra = self._optional and not (is_suspected or failure.is_abi or is_pythons)
            if may_lack_an_extra and _WITHOUT_AN_EXTRA.match(failure.error):
                return None
            is_open = may_lack_an_extra or (not outcome.is_plain and _NOT_SET_UP.match(failure.error))
            return failure._replace(is_side_module=True, is_vague=True) if is_open else failure
        if failure.is_abi:  # the load of each shared object reports those that fail
            return None if ABI_FAULT.search(failure.error) or failure.subject in self._extensions else failure
        names_a_system = not outcome.is_about_a_name and _OTHER_SYSTEM.search(failure.error)
        words = set(re.split(r"[._]", failure.subject.lower())[1:])
        is_foreign = any(words & names for system, names in _MODULES_OF.items() if system != sys.platform)
        if failure.want or names_a_system or is_foreign or not (is_suspected and outcome.is_plain):
            return None
        return failure._replace(is_vague=not (is_blamed and outcome.is_about_a_name) or bool(outcome.absent))

    def _for_an_absent_module(self, failure: Failure, module: str, is_vital: bool) -> Failure | None:
        """The failure, if a module that no package has should be there, and is not one for the user to add."""
        script, project = self.scripts.get(failure.subject), MODULE_PROJECTS.get(module)
        if project in self._required:  # as setuptools, which has dropped pkg_resources
            return failure._replace(is_vague=script is None)
        is_optional = any(is_named_like(name, project or module) for name in self._optional)
        if is_optional or not platforms_without(module):  # or it is of the standard library on another system
            return None
        is_script = script is not None and not script.is_for_an_extra
        # Nobody compiles a module for a package that it merely supports.
        if (project and (is_script or failure.subject in self._extensions)) or (is_script and dropped_in(module)):
            return failure
        if not is_vital:
            return None
        # One of its extras may have the module under another name.
        is_open = self._optional or failure.is_side_module
        return failure._replace(is_side_module=True, is_vague=True) if is_open else failure
