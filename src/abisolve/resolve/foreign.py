"""Another installer's resolvelib provider, as a problem for our solver."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from packaging.version import Version
from resolvelib import AbstractProvider
from resolvelib.structs import IteratorMapping

from abisolve.model.package_file import FileKind, PackageFile
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.problem import PackageSource, Problem
from abisolve.resolve.reasons import Reporter
from abisolve.resolve.resolvelib_types import Candidate, Requirement


class ForeignSource:
    """A provider's candidates as files. One that has no wheel, or stands for some extras, gets a file with no code.

    `wheel_of` gives a candidate's wheel, and `require` the provider's requirement for any version of a project.
    """

    def __init__(
        self,
        provider: AbstractProvider[Any, Any, Any],
        wheel_of: Callable[[Any], PackageFile | None],
        require: Callable[[str], Any],
    ) -> None:
        self.provider, self.require = provider, require
        self.candidates: dict[PackageFile, Any] = {}
        self._wheel_of = wheel_of
        self._names: dict[Any, str] = {}
        self._without_wheel: dict[str, list[Any]] = defaultdict(list)

    def matches(self, requirements: Sequence[Any]) -> Iterator[Any]:
        """The provider's candidates for some requirements that have one identifier."""
        identifier = self.provider.identify(requirements[0])
        found = self.provider.find_matches(
            identifier, IteratorMapping({identifier: requirements}, iter), IteratorMapping({identifier: ()}, iter)
        )
        return iter(found() if callable(found) else found)

    def name_of(self, identifier: Any, candidates: Callable[[], Iterable[Any]]) -> str:
        """The name under which the solver knows an identifier: that of its wheels, if it stands for their project."""
        if identifier not in self._names:
            wheel = next(filter(None, map(self._wheel_of, candidates())), None)
            is_project = wheel and self.provider.identify(self.require(wheel.name)) == identifier
            self._names[identifier] = wheel.name if wheel and is_project else f"<{identifier!r}>"
        return self._names[identifier]

    def file_of(self, candidate: Any) -> PackageFile:
        """The file that stands for a candidate."""
        name, wheel = self.name_of(self.provider.identify(candidate), lambda: [candidate]), self._wheel_of(candidate)
        if wheel and wheel.name == name:
            file = replace(wheel, source="provider")
        else:
            known = self._without_wheel[name]
            if candidate not in known:
                known.append(candidate)
            url = f"{name}#{known.index(candidate)}"
            file = PackageFile(url, name, Version("0"), "", source="provider", kind=FileKind.FOREIGN)
        self.candidates[file] = candidate
        return file

    def versions(self, name: str) -> Sequence[Version]:
        return list(dict.fromkeys(file.version for file in self._files(name)))

    def files(self, name: str, version: Version) -> Sequence[PackageFile]:
        return [file for file in self._files(name) if file.version == version]

    def _files(self, name: str) -> Iterator[PackageFile]:
        return map(self.file_of, self.matches([self.require(name)]))


@dataclass(frozen=True, eq=False, kw_only=True)
class _ForeignRequirement(Requirement):
    """A requirement that only its provider can read."""

    source: ForeignSource
    original: Any

    def __str__(self) -> str:
        return repr(self.original)

    @property
    def is_bare(self) -> bool:
        return False

    def admits(self, file: PackageFile) -> bool:
        return self.source.provider.is_satisfied_by(self.original, self.source.candidates[file])


class ForeignFinder(CandidateFinder):
    """The requirements and candidates of a provider. It handles versions, extras and markers itself."""

    def __init__(
        self,
        source: ForeignSource,
        roots: Iterable[Any],
        markers: Mapping[str, str],
        allow_unlinked: Sequence[tuple[str, str]],
    ) -> None:
        # With no requirements of ours, only `versions` and `files` are asked of the source.
        super().__init__(Problem((), markers, allow_unlinked=allow_unlinked), cast(PackageSource, source), Reporter())
        self._source = source
        self.roots = list(map(self._wrapped, roots))

    def matches(self, requirements: Sequence[Requirement], *, every_file: bool = False) -> Iterator[PackageFile]:
        source = self._source
        originals = [r.original if isinstance(r, _ForeignRequirement) else source.require(r.name) for r in requirements]
        return map(source.file_of, source.matches(originals))

    def _read_dependencies(self, candidate: Candidate) -> list[Requirement]:
        return list(map(self._wrapped, self._source.provider.get_dependencies(self._source.candidates[candidate.file])))

    def _prefetch(self, requirements: Iterable[Requirement]) -> None:
        """Prefetch nothing: the provider reads metadata itself."""

    def _wrapped(self, original: Any) -> Requirement:
        source = self._source
        name = source.name_of(source.provider.identify(original), lambda: source.matches([original]))
        return _ForeignRequirement(name, source=source, original=original)
