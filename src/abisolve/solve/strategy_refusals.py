"""The refusals that the strategies add to those of the search."""

from collections.abc import Mapping, Sequence

from abisolve.model.errors import Refusal
from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.model.target import Gpu, Target
from abisolve.resolve.unsolvable import Unsolvable
from abisolve.solve.limits import Release


class NoBackend(Refusal):
    """None of the backends that suit a GPU has a solution."""

    def __init__(self, gpu: Gpu, failures: Mapping[str | None, Refusal]) -> None:
        self.gpu, self.failures = gpu, failures
        self.faults = [fault for failure in failures.values() for fault in failure.faults]
        self.gave_up = any(failure.gave_up for failure in failures.values())


class WrongBackend(Refusal):
    """The backend that was named does not run on the GPU, and the torch of another backend would."""

    def __init__(self, refusal: Refusal, torch: PackageFile, backend: str) -> None:
        self.refusal, self.torch, self.backend = refusal, torch, backend
        self.faults, self.gave_up = refusal.faults, refusal.gave_up


class NotBuilt(Refusal):
    """A source does not compile, as `failure` says, or its wheel has `faults`. `tried` has each try's providers."""

    def __init__(
        self,
        source: PackageFile,
        failure: str | None,
        faults: Sequence[Fault] = (),
        versions: Mapping[str, str] = {},
        tried: Sequence[Sequence[PackageFile]] = (),
        may_see_more: bool = False,
    ) -> None:
        """`may_see_more` says that isolation hid the rest of an environment from the build."""
        self.may_see_more = may_see_more
        self.source, self.failure, self.faults, self.versions, self.tried = source, failure, faults, versions, tried


class NoCondaSolution(Refusal):
    """The wheels link against none of the sets of conda packages that were tried."""

    def __init__(self, first: Unsolvable, tries: int | None) -> None:
        """`first` is the refusal for conda's first choice. `tries` is the limit, if it was reached."""
        self.first, self.tries, self.faults, self.gave_up = first, tries, first.faults, bool(tries)


class NoCommonRelease(Refusal):
    """Targets that no marker tells apart have no release of a project in common. `alone` has what each would take."""

    def __init__(self, name: str, alone: Sequence[tuple[Target, Release | None]], gave_up: bool) -> None:
        self.name, self.alone, self.gave_up = name, alone, gave_up
