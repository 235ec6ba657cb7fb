"""The one command that `explain` prints for an environment: an installer's, a project manager's, or a trial."""

import hashlib
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from abisolve.facts.extract.syntax.outline import definition_in, imports_in, without_prose
from abisolve.files.inputs.user_code import read_user_code
from abisolve.index.sources import Sources
from abisolve.model.errors import AbisolveError
from abisolve.model.faults import Fault
from abisolve.model.target import Target
from abisolve.model.user_code import UserCode
from abisolve.packages.repository import package_of
from abisolve.packages.session import Session
from abisolve.reporting import repairs
from abisolve.solve.checking.failed_call import FailedCall
from abisolve.solve.checking.missing_names import MissingName
from abisolve.solve.limits import Range
from abisolve.solve.on_top.repair import plan_repair
from abisolve.targets.environment_folders import command_of
from abisolve.targets.error_environment import ProjectEnvironment, project_of

_PLACE = "the traceback"


def code_of(call: FailedCall) -> UserCode:
    """The user's code, as far as it is known: the import that failed, and the script. A repair must suit it all."""
    code = UserCode()
    if call.script:
        with suppress(AbisolveError):
            code = replace(read_user_code([call.script]), named=frozenset())
    if not call.imported:
        return code
    line = f"import {call.imported[1]}\n".encode()
    digest = hashlib.sha256(line + code.digest.encode()).hexdigest()
    sources, shadows = {**code.sources, _PLACE: line}, {**code.shadows, _PLACE: frozenset()}
    return replace(code, sources=sources, shadows=shadows, digest=digest)


class Mender(NamedTuple):
    """Finds the command for one failed call. The package that the user called stays, if another can move."""

    session: Session
    sources: Sources
    target: Target
    call: FailedCall

    def for_faults(self, faults: Sequence[Fault]) -> str | None:
        """The command for faults that the analysis has found."""
        if project := self._project():
            return repairs.project_command(os.path.relpath(project.lock), self.call.script, None)
        providers = {name for fault in faults for name in fault.providers}
        tries = (self._asked(may_move, unless=providers) for may_move in (False, True))
        return next(filter(None, (self._installing(faults, ranges) for ranges in tries if ranges is not None)), None)

    def for_name(self, missing: MissingName) -> str | None:
        """The command for a missing name: its provider moves, or else its user does."""
        cures = [Requirement(text) for text in (missing.bound, missing.upgrade) if text]
        # Each cure is tried with the called package as it is, before any is tried that lets it move.
        tries = product((False, True), cures)
        return next(filter(None, (self._applying(cure, may_move) for may_move, cure in tries)), None)

    def from_source(self, bound: str) -> str:
        """The command for a bound that no wheels meet. Only a build would tell whether it works."""
        if project := self._project():
            return repairs.add_command(project.tool, project.lock.parent, bound, is_conda=False)
        return repairs.install_command(command_of(self.target.interpreter), self.sources.settings, [bound])

    def _applying(self, cure: Requirement, may_move: bool) -> str | None:
        """The command that brings a project within a range. None if no wheels are found for that."""
        installed = self.call.inventory.packages.get(cure.name)
        conda = f"{installed.conda_name}{cure.specifier}" if installed and installed.conda_name else None
        command = conda and repairs.conda_command(self.target.interpreter.prefix, conda)
        if not conda and (asked := self._asked(may_move, unless={cure.name})) is not None:
            command = self._installing((), [*asked, Range(cure.name, str(cure.specifier), _PLACE, is_required=True)])
        if command and (project := self._project()):
            return repairs.add_command(project.tool, project.lock.parent, conda or str(cure), is_conda=bool(conda))
        return command

    def trial(self) -> str | None:
        """The command that finds versions under which the code runs. None if the code is not known."""
        call = self.call
        if not (self._suspects() and (code := _reproduction(call))):
            return None
        if project := self._project():
            return repairs.project_command(os.path.relpath(project.lock), None, code)
        return self.trial_of(code)

    def trial_of(self, code: str) -> str:
        """The command that moves versions in a copy of the environment until some code runs, and installs those."""
        words = ["--verify-with", code, self.call.asked.name if self.call.asked else self._suspects()[0]]
        return repairs.install_command(command_of(self.target.interpreter), self.sources.settings, words)

    def _suspects(self) -> Sequence[str]:
        """The packages in the error. A call with the wrong arguments has no frame of theirs, so all that are used."""
        called = [lack.of.partition(".")[0] for lack in self.call.traceback.lacks if lack.kind in ("call", "parameter")]
        texts = map(without_prose, self.target.code.sources.values())
        if self.call.packages or not called or any(definition_in(text, called[0]) for text in texts):
            return self.call.packages
        return self._used_by_code()

    def _used_by_code(self) -> list[str]:
        statements = (one for source in self.target.code.sources.values() for one in imports_in(without_prose(source)))
        modules = (one.source or name for one in statements for name in one.names)
        return [owner.name for module in modules for owner in self.call.owners(module)]

    def _asked(self, may_move: bool, unless: Collection[str]) -> list[Range] | None:
        """The range for the called package. None if it makes no difference that it may move."""
        asked = self.call.asked
        if asked is None or asked.name in unless or asked.is_conda:
            return None if may_move else []
        return [Range(asked.name, "" if may_move else f"=={asked.file.version}", _PLACE, is_required=True)]

    def _installing(self, faults: Sequence[Fault], ranges: Sequence[Range]) -> str | None:
        """The installer's command. Only the packages that a change could touch are read."""
        call, installed = self.call, self.call.inventory.packages
        more = [*call.packages, *(limit.name for limit in ranges), *(name for one in faults for name in one.involved)]
        more += self._used_by_code()
        names: set[str] = set()
        while True:
            names.update(call.with_dependencies(filter(installed.__contains__, more)))
            plan = plan_repair(self.session, self.sources, self.target, call.inventory.only(names), faults, ranges)
            if plan is None:
                return None
            files = plan.install.files.values()
            coming = [package_of(self.session, file) for file in files if file.is_wheel]
            more = list(call.touched_by(coming, names) if len(coming) == len(files) else installed.keys() - names)
            if not more:
                return repairs.repair_command(plan)

    def _project(self) -> ProjectEnvironment | None:
        """The project whose manager would undo an install, since it has locked the packages in the error."""
        project = project_of(Path(self.target.interpreter.prefix))
        return project if project and all(map(project.has_locked, self.call.packages)) else None


def _reproduction(call: FailedCall) -> str | None:
    """Code that should fail as the traceback did. Of the traceback's text it has only names and the script's path."""
    lack = next((lack for lack in call.traceback.lacks if call.owners(lack.module) and not lack.is_guess), None)
    if call.imported:
        return f"import {call.imported[1]}"
    if lack and lack.kind == "name":
        return f"from {lack.of} import {lack.name}" if lack.name else f"import {lack.of}"
    if lack and lack.kind == "attribute":  # `from` would import a submodule of that name, and so hide the fault
        return f"import {lack.of}; {lack.dotted}"
    if call.script:
        folder, script = os.path.dirname(call.script), call.script
        prelude = f"import os, runpy, sys; os.chdir({os.getcwd()!r}); sys.path[:0] = [{folder!r}]"
        return f"{prelude}; sys.argv = [{script!r}]; runpy.run_path({script!r}, run_name='__main__')"
    return f"import {lack.module}; {lack.dotted}" if lack else None
