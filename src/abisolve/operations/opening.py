"""Open what an operation starts from: a session, the sources and the targets."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from abisolve.environment.building.source_metadata import source_metadata
from abisolve.facts.store.database import cache_folder
from abisolve.index.network import NetworkSettings
from abisolve.index.sources import Sources, network_settings, read_sources
from abisolve.model.errors import InputError, NoSolutionError, UncheckableError
from abisolve.model.remarks import Ignored
from abisolve.model.request import Settings
from abisolve.model.results import ProgressCallback
from abisolve.model.target import Target
from abisolve.model.user_code import UserCode
from abisolve.packages.session import Session
from abisolve.packages.symbol_indexes import indexes_for
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.reporting.target_line import target_line
from abisolve.reporting.wordings import worded
from abisolve.targets.python_choice import PythonChoice, choose_python
from abisolve.targets.target_choice import choose_target
from abisolve.targets.target_lists import TargetSettings, refuse_several


def open_session(
    sources: Sources, progress: ProgressCallback | None = None, connections: int = NetworkSettings.connections
) -> Session:
    """The cache, the connections and the symbol indexes of one run. Use it in a `with` block."""
    settings = sources.settings
    session = Session(cache_folder(settings), network_settings(sources, connections), progress)
    session.symbols = indexes_for(session, settings)
    session.source_metadata = source_metadata
    if logging.getLogger("abisolve.resolve").isEnabledFor(logging.INFO):
        from abisolve.reporting.decision_log import decision_log  # keeps the solver out of a warm run

        session.decision_log = decision_log
    return session


def session_for(settings: Settings) -> Session:
    """A session for an operation that has no target. Use it in a `with` block."""
    return open_session(read_sources(settings, choose_python(settings).real))


_UNCHECKED_CODE = UserCode(notices=(Ignored.UNREAD_CODE(why="everything, since links are not checked"),))


class TargetRun(NamedTuple):
    """One target of a run, with the sources and settings that hold for it."""

    sources: Sources
    target: Target


@contextmanager
def open_run(settings: Settings, progress: ProgressCallback | None = None) -> Iterator[tuple[Session, Sources, Target]]:
    """The session, sources and target that an operation on one target starts from."""
    refuse_several(settings)
    with open_targets([TargetSettings(settings)], progress) as (session, runs):
        yield session, *runs[0]


@contextmanager
def open_targets(
    wanted: Sequence[TargetSettings], progress: ProgressCallback | None = None
) -> Iterator[tuple[Session, list[TargetRun]]]:
    """One session for some targets, so that each page and each file's facts are fetched once.

    A Refusal in the block leaves it as a NoSolutionError, which names the target if there is only one.
    """
    code = _user_code(wanted[0].settings)
    chosen = list(map(_python_and_sources, wanted))
    with open_session(chosen[0][1], progress) as session:
        runs = [_run(session, one, *its, code) for one, its in zip(wanted, chosen, strict=True)]
        try:
            with refusals_as_errors():
                yield session, runs
        except UncheckableError as error:
            error.args = (f"{error}: {worded(error.why)}",)
            raise
        except NoSolutionError as error:
            if len(runs) == 1:
                error.add_note(target_line(runs[0].target))
            raise


def runs_of(session: Session, wanted: Sequence[TargetSettings], code: UserCode) -> list[TargetRun]:
    """Further targets in a session that is open."""
    return [_run(session, one, *_python_and_sources(one), code) for one in wanted]


def _python_and_sources(wanted: TargetSettings) -> tuple[PythonChoice, Sources]:
    python = choose_python(wanted.settings)
    return python, read_sources(wanted.settings, python.real)


def _run(session: Session, wanted: TargetSettings, python: PythonChoice, sources: Sources, code: UserCode) -> TargetRun:
    target = choose_target(wanted.settings, python, session.disk, wanted.platform)
    code = _UNCHECKED_CODE if code and target.unchecked else code
    target = replace(target, code=code, origins=(wanted.origin, *wanted.asides) if wanted.origin else target.origins)
    return TargetRun(replace(sources, target=target), target)


def _user_code(settings: Settings) -> UserCode:
    if not settings.code:
        return UserCode()
    if settings.no_code:
        raise InputError("give --code or --no-code, and not both")
    from abisolve.files.inputs.user_code import read_user_code  # most runs name none

    return read_user_code(settings.code)
