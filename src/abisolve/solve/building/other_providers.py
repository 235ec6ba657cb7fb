"""The other versions of a provider that are worth a build, after one has failed."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abisolve.environment.building.steps import BuildError
from abisolve.link.analysis.package_set import stated_builds
from abisolve.model.accelerators import Build
from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.solve.building.providers import Providers
from abisolve.solve.solver import Solved

# No provider causes these: bad syntax, a bad command, a missing source file, or the use of Python's own internals.
_IN_THE_SOURCE = re.compile(
    r"error: (?:expected|stray|missing terminating|unterminated)|unrecognized command|^(?:cc1\w*|gcc|g\+\+|clang\S*): "
    r"|multiple definition of|Syntax error|\b_?Py(?:Thread|Frame|Code|Long|Unicode|Type|Gen|Eval)\w*"
)


class Failure(NamedTuple):
    """A build against the files of a solution that ended in an `error`, or in a wheel with `faults`."""

    source: PackageFile
    providers: Providers
    solved: Solved
    error: BuildError | None = None
    faults: Sequence[Fault] = ()

    @property
    def against(self) -> list[PackageFile]:
        return [self.solved.files[name] for name in self.providers.against]

    def suspects(self) -> list[PackageFile]:
        """The providers that may be the cause, the likeliest first. No build justifies replacing an installed one."""
        files = [file for file in self.against if not file.is_installed and file.source]
        if self.error is None:
            return [file for file in files if any(file.name in fault.providers for fault in self.faults)]
        said, rules = "\n".join(self.error.lines), self.solved.target.rules
        if self.error.kind == "cuda":
            return [file for file in files if rules.is_framework(file.name)]
        named = [file for file in files if re.search(rf"\b{file.name.replace('-', '.')}\b", said)]
        others = [] if _IN_THE_SOURCE.search(said) else files
        return named or sorted(others, key=lambda file: not rules.is_framework(file.name))

    def may_be_mended_by(self, name: str, other: Solved) -> bool:
        """Whether another solution's file of a provider could help. It cannot with a header that it lacks too."""
        if not (self.error and self.error.kind == "header"):
            return True
        folder, file = posixpath.dirname(self.error.subject), other.files[name]
        folders = other.repository.package(file).listing.directories if file.is_binary and folder else ()
        return any(f"/{path}".endswith(f"/{folder}") for path in folders)


def ranges_to_try(failures: Sequence[Failure]) -> Iterator[tuple[str, str]]:
    """Each provider with a range for it, the most promising first. The `failures` are those of one project so far."""
    last = failures[-1]
    for file in last.suspects():
        if last.error and last.error.kind == "cuda":
            if last.error.cuda and (other := _built_for(last.error.cuda, file, last.solved)):
                yield file.name, f"<={other.version.public}"
            return
        not_again = "!={}.{}.*".format(*_series(file))
        asked = last.providers.declared.get(file.name)
        if asked and not asked.contains(file.version, prereleases=True):
            yield file.name, f"{asked},{not_again}"
        then = _contemporary(last.source, file.name, last.solved)
        # Most sources that fail against NumPy 2.4 do so against any NumPy 2.
        if then.version.major < file.version.major if then else len(failures) > 1:
            yield file.name, f"<{file.version.major}"
        if then and _series(then) < _series(file):
            major, minor = _series(then)
            yield file.name, f"<{major}.{minor + 1}"
        elif then and _series(then) == _series(file) and len(failures) > 1:
            continue  # it fails even against the release that its authors had
        yield file.name, not_again


def _contemporary(source: PackageFile, name: str, solved: Solved) -> PackageFile | None:
    """The newest wheel of a provider that is older than a source, or else its oldest. It takes upload times."""
    repository, oldest = solved.repository, None
    for version in repository.versions(name) if source.uploaded else ():
        for file in () if version.is_prerelease else repository.files(name, version):
            if file.is_wheel and file.uploaded:
                if file.uploaded <= str(source.uploaded):
                    return file
                oldest = file
    return oldest


def _built_for(cuda: Build, framework: PackageFile, solved: Solved) -> PackageFile | None:
    """The newest wheel before a framework's that says that it is for this CUDA."""
    repository, name = solved.repository, framework.name
    files = (file for version in repository.versions(name) for file in repository.files(name, version)[:1])
    wheels = (file for file in files if file.is_wheel and file.version < framework.version)
    return next((file for file in wheels if any(map(cuda.agrees_with, stated_builds(repository.package(file))))), None)


def _series(file: PackageFile) -> tuple[int, int]:
    return file.version.major, file.version.minor
