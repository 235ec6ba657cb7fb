"""Link constraints for another installer's resolvelib provider."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, Resolver
from resolvelib.resolvers import Result

from abisolve.errors import InputError, NoSolutionError
from abisolve.files import PackageFile
from abisolve.link import wording
from abisolve.operations.check import judge_pinned
from abisolve.operations.findings import allowances
from abisolve.operations.pinned import PinnedSet
from abisolve.operations.workspace import Workspace
from abisolve.progress import ProgressCallback
from abisolve.request import Settings
from abisolve.results import Report
from abisolve.solve.knowledge import MAX_CHECKS, Knowledge
from abisolve.solve.search import GaveUp
from abisolve.sources.urls import filename_of

_MAX_ROUNDS = 200_000


@dataclass(frozen=True)
class _LinksWith:
    """A requirement on a provider: whichever of its candidates is chosen must link with this file."""

    identifier: Any
    user: PackageFile


class LinkedProvider(AbstractProvider[Any, Any, Any]):
    """Wraps a provider, and offers only the candidates that are not known to break a link.

    `locate` gives a candidate's wheel as a URL or a path, or None if it has none.
    `require` makes the wrapped provider's requirement for any version of a project.
    """

    def __init__(
        self,
        provider: AbstractProvider[Any, Any, Any],
        *,
        locate: Callable[[Any], str | None],
        require: Callable[[str], Any],
        settings: Settings | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self._inner, self._locate, self._require = provider, locate, require
        self._workspace = Workspace(settings or Settings(), progress)
        self._repository = self._workspace.repository()
        linker = self._workspace.linker(self._repository, None)
        if linker is None:
            self.close()
            raise InputError(f"links cannot be checked: {self._workspace.why_unchecked}")
        self._knowledge = Knowledge(linker, allowances(self._workspace.settings.allow_unlinked))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._workspace.session.close()

    def resolve(
        self, requirements: Iterable[Any], reporter: BaseReporter[Any, Any, Any] | None = None
    ) -> tuple[Result[Any, Any, Any], Report]:
        """Resolve, judge the whole result, learn from its faults, and go on until it has none."""
        roots = list(requirements)
        try:
            for _ in range(MAX_CHECKS):
                result = Resolver(self, reporter or BaseReporter()).resolve(roots, max_rounds=_MAX_ROUNDS)
                known = self._extent()
                report = self.check(result.mapping.values())
                if report.ok or self._extent() == known:
                    break
        except (ResolutionImpossible, GaveUp) as failure:
            if not self._knowledge.conflicts:
                raise
            raise self._refusal(gave_up=isinstance(failure, GaveUp)) from failure
        if not report.ok:
            raise NoSolutionError(report.explanation or "\n".join(report.doubts), faults=report.faults)
        return result, report

    def check(self, candidates: Iterable[Any]) -> Report:
        """Judge these candidates as one environment. Later resolutions avoid the faults that it has."""
        files = {file.name: file for file in map(self._file, candidates) if file}
        findings = judge_pinned(self._workspace, PinnedSet(self._repository, None, files, {}), everything=False)
        self._knowledge.learn(findings.errors, files)
        return findings.published(self._workspace.settings.strict)

    def identify(self, requirement_or_candidate: Any) -> Any:
        if isinstance(requirement_or_candidate, _LinksWith):
            return requirement_or_candidate.identifier
        return self._inner.identify(requirement_or_candidate)

    def get_preference(
        self,
        identifier: Any,
        resolutions: Mapping[Any, Any],
        candidates: Mapping[Any, Iterator[Any]],
        information: Mapping[Any, Iterator[Any]],
        backtrack_causes: Sequence[Any],
    ) -> Any:
        own = _Without(information, lambda pair: isinstance(pair.requirement, _LinksWith))
        causes = [cause for cause in backtrack_causes if not isinstance(cause.requirement, _LinksWith)]
        # The newest extension wins, so extensions are pinned before what they link against.
        is_provider = any(self._identifier(provider) == identifier for _, provider in self._knowledge.edges)
        return is_provider, self._inner.get_preference(identifier, resolutions, candidates, own, causes)

    def find_matches(
        self, identifier: Any, requirements: Mapping[Any, Iterator[Any]], incompatibilities: Mapping[Any, Iterator[Any]]
    ) -> Callable[[], Iterator[Any]]:
        links = [item for item in requirements[identifier] if isinstance(item, _LinksWith)]
        own = _Without(requirements, lambda item: isinstance(item, _LinksWith))
        found = self._inner.find_matches(identifier, own, incompatibilities)
        matches = found if callable(found) else list(found).__iter__
        involved = identifier in map(self._identifier, self._knowledge.failed)
        return lambda: (c for c in matches() if not (involved or links) or self._is_usable(c, links))

    def is_satisfied_by(self, requirement: Any, candidate: Any) -> bool:
        if isinstance(requirement, _LinksWith):
            return self._is_usable(candidate, [requirement])
        return self._inner.is_satisfied_by(requirement, candidate)

    def get_dependencies(self, candidate: Any) -> list[Any]:
        dependencies = list(self._inner.get_dependencies(candidate))
        if file := self._file(candidate):
            for provider in (provider for user, provider in self._knowledge.edges if user == file.name):
                dependencies += [self._require(provider), _LinksWith(self._identifier(provider), file)]
        return dependencies

    def _identifier(self, project: str) -> Any:
        return self._inner.identify(self._require(project))

    def _file(self, candidate: Any) -> PackageFile | None:
        place = self._locate(candidate)
        if place is None or not filename_of(place).endswith(".whl"):
            return None
        return replace(self._repository.direct(None, place), source="")

    def _is_usable(self, candidate: Any, links: Sequence[_LinksWith]) -> bool:
        """A link conflict is never escaped by dropping native code."""
        knowledge, file = self._knowledge, self._file(candidate)
        if file is None or not knowledge.linker.is_native(file):
            return False
        users = {link.user for link in links}
        for user in users:
            knowledge.judge_pair(user, file)
        return not any(
            conflict.files[-1] == file and (len(conflict.files) == 1 or conflict.files[0] in users)
            for conflict in knowledge.by_file.get(file, ())
        )

    def _extent(self) -> tuple[int, int]:
        return len(self._knowledge.conflicts), len(self._knowledge.edges)

    def _refusal(self, gave_up: bool) -> NoSolutionError:
        conflicts = self._knowledge.conflicts
        faults = [wording.published(fault, c.versions, "error") for c in conflicts for fault in c.faults]
        lines = wording.details(conflicts[0].faults[0], conflicts[0].versions)
        headline = f"{'gave up on finding' if gave_up else 'found no'} candidates that link; {conflicts[0].files[0]}:"
        return NoSolutionError("\n  ".join([headline, *lines]), None, faults, gave_up)


class _Without(Mapping[Any, Iterator[Any]]):
    """What resolvelib passes to a provider, less the requirements that the wrapped one would not know."""

    def __init__(self, items: Mapping[Any, Iterator[Any]], is_ours: Callable[[Any], bool]) -> None:
        self._items, self._is_ours = items, is_ours

    def __getitem__(self, key: Any) -> Iterator[Any]:
        return (item for item in self._items[key] if not self._is_ours(item))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
