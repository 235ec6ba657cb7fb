"""`LinkedProvider`: a wrapper that makes another installer's resolvelib provider choose wheels that link."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Self

from resolvelib import AbstractProvider, BaseReporter, Resolver
from resolvelib.resolvers import Result

from abisolve.index.sources import read_sources
from abisolve.model.errors import NoSolutionError
from abisolve.model.package_file import PackageFile
from abisolve.model.request import Settings
from abisolve.model.results import ProgressCallback, Report
from abisolve.model.urls import filename_of
from abisolve.operations.opening import open_session
from abisolve.operations.pairs import required_linker
from abisolve.packages.repository import open_repository
from abisolve.reporting.no_solution import no_candidates
from abisolve.reporting.reports import public_report
from abisolve.resolve.foreign import ForeignFinder, ForeignSource
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.resolvelib_types import Candidate
from abisolve.resolve.resolver import solve_from
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.checking.pinned_files import PinnedFiles, assess_pinned
from abisolve.targets.python_choice import choose_python
from abisolve.targets.target_choice import choose_target

_MAX_ROUNDS = 200_000


class LinkedProvider(AbstractProvider[Any, Any, Any]):
    """Wraps a provider. After a result that fails to link, it puts the candidates of a set that does link first.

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
        settings = settings or Settings()
        python = choose_python(settings)
        sources = read_sources(settings, python.real)
        with ExitStack() as stack:
            session = stack.enter_context(open_session(sources, progress))
            self._target = choose_target(settings, python, session.disk).with_backend(None)
            self._repository = open_repository(session, sources, self._target)
            self._linker = required_linker(self._repository, self._target)
            stack.pop_all()
        self._source = ForeignSource(provider, self._wheel, require)
        self._solution: dict[Any, Any] = {}  # the last set of candidates that links, by identifier
        self._added: dict[Any, list[str]] = {}  # the projects that its candidates need and do not name
        self._dependencies: dict[int, Any] = {}  # by id, to tell them from the roots
        self._roots: dict[int, Any] = {}  # of the resolution since the last check
        self._refused: list[Any] | None = None  # the fingerprint of roots that have no solution

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._repository.session.close()

    def resolve(
        self, requirements: Iterable[Any], reporter: BaseReporter[Any, Any, Any] | None = None
    ) -> tuple[Result[Any, Any, Any], Report]:
        """Resolve as the wrapped provider would. If that result does not link, give the best one that does."""
        roots, resolver = list(requirements), Resolver(self, reporter or BaseReporter())
        self._solution, self._added, self._refused = {}, {}, None
        result = resolver.resolve(roots, max_rounds=_MAX_ROUNDS)
        report = self._report(result.mapping.values())
        if not report.ok:
            try:
                self._solve(roots, result.mapping.values())
            except Unsolvable as refusal:
                raise no_candidates(refusal) from None
            result = resolver.resolve(roots, max_rounds=_MAX_ROUNDS)
            report = self._report(result.mapping.values())
        self._roots = {}
        if not report.ok:
            raise NoSolutionError(report.explanation or "\n".join(report.doubts), faults=report.faults)
        return result, report

    def check(self, candidates: Iterable[Any]) -> Report:
        """Judge these candidates as one environment. If they fail, the next resolution links or is impossible."""
        candidates = list(candidates)
        report, wheels = self._report(candidates), filter(None, map(self._wheel, candidates))
        roots, self._roots = list(self._roots.values()) or [self._require(wheel.name) for wheel in wheels], {}
        if not report.ok:
            try:
                has_other_set = self._solve(roots, candidates)
            except Unsolvable:
                has_other_set = False
            self._refused = None if has_other_set else self._fingerprint(roots)
        return report

    def identify(self, requirement_or_candidate: Any) -> Any:
        return self._inner.identify(requirement_or_candidate)

    def get_preference(self, *arguments: Any, **named: Any) -> Any:
        return self._inner.get_preference(*arguments, **named)

    def find_matches(
        self, identifier: Any, requirements: Mapping[Any, Iterator[Any]], incompatibilities: Mapping[Any, Iterator[Any]]
    ) -> Callable[[], Iterable[Any]]:
        roots = {id(item): item for item in requirements[identifier] if id(item) not in self._dependencies}
        self._roots |= roots
        if roots and self._refused and self._refused == self._fingerprint(self._roots.values()):
            self._roots = {}
            return lambda: iter(())
        found = self._inner.find_matches(identifier, requirements, incompatibilities)
        matches = found if callable(found) else list(found).__iter__
        if identifier not in self._solution:
            return matches
        best = self._solution[identifier]
        return lambda: chain(islice((c for c in matches() if c == best), 1), (c for c in matches() if c != best))

    def is_satisfied_by(self, requirement: Any, candidate: Any) -> bool:
        return self._inner.is_satisfied_by(requirement, candidate)

    def get_dependencies(self, candidate: Any) -> list[Any]:
        identifier, dependencies = self.identify(candidate), list(self._inner.get_dependencies(candidate))
        if identifier in self._added and self._solution[identifier] == candidate:
            dependencies += map(self._require, self._added[identifier])
        self._dependencies.update((id(item), item) for item in dependencies)
        return dependencies

    def _report(self, candidates: Iterable[Any]) -> Report:
        files = {file.name: file for file in map(self._wheel, candidates) if file}
        assessment = assess_pinned(PinnedFiles(self._target, self._repository, files))
        return public_report(assessment, self._repository.sources.settings.strict)

    def _solve(self, roots: Sequence[Any], candidates: Iterable[Any]) -> bool:
        """Run the search of `lock` from these candidates, and keep its answer. Return whether that is another set."""
        finder = ForeignFinder(self._source, roots, self._target.markers, self._target.allow_unlinked)
        files = {file.name: file for file in map(self._source.file_of, candidates)}
        learned = LearnedConflicts(self._linker, finder)
        baseline = finder.selection({name: Candidate(file) for name, file in files.items()}, {})
        chosen = solve_from(baseline, learned, hints=False).selection.files
        self._solution, self._added = {}, {}
        for file in chosen.values():
            candidate = self._source.candidates[file]
            self._solution[self.identify(candidate)] = candidate
            self._added[self.identify(candidate)] = list(learned.added.get(file, ()))
        return chosen != files

    def _fingerprint(self, roots: Iterable[Any]) -> list[Any]:
        """Each root's best match. Another installer's requirements cannot be compared, so this stands for them."""
        return [next(self._source.matches([root]), None) for root in roots]

    def _wheel(self, candidate: Any) -> PackageFile | None:
        place = self._locate(candidate)
        if place is None or not filename_of(place).endswith(".whl"):
            return None
        return replace(self._repository.direct(None, place), source="")
