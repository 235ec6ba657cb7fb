"""What the conda solver is asked, and what it answers."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.model.errors import Refusal


class CondaRecord(NamedTuple):
    """One package in a channel's repodata."""

    name: str
    version: str
    url: str
    sha256: str | None
    md5: str | None
    size: int | None
    uploaded: str | None  # when it was built: ISO 8601, in UTC
    depends: tuple[str, ...]

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def requires(self) -> dict[str, str]:
        """The name of each dependency, with its constraint."""
        return {CondaSpec(text, "").name: text.partition(" ")[2] for text in self.depends}


class CondaRequest(NamedTuple):
    """The specs of one conda solve, and all else that bears on its answer."""

    specs: tuple[CondaSpec, ...]
    virtual: tuple[tuple[str, str, str], ...]  # name, version and build
    priority: str = "flexible"
    before: datetime | None = None  # packages from this time on are left out
    kept: tuple[str, ...] = ()  # the URLs of packages that stay if they can
    limits: tuple[str, ...] = ()  # match specs that hold if their package is needed
    banned: frozenset[str] = frozenset()  # `name-version`, or `name-version-build`

    def limited(self, spec: str) -> Self:
        """The same request, with one more of `limits`."""
        return self._replace(limits=(*self.limits, spec))


@dataclass(eq=False)
class CondaUnsolvable(Refusal):
    """No set of conda packages meets a request."""

    explanation: str  # rattler gives its reasons only as text
