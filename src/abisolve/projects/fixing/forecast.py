"""What a manager would lock if every pin could move, as after `uv lock -U`. abisolve's own solver stands in for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from abisolve.files.inputs.environment_yml import CondaSpec
from abisolve.files.inputs.requirements import RequirementLine
from abisolve.index.sources import Sources
from abisolve.managers.base import Stated
from abisolve.model.amendments import project_of
from abisolve.model.bounds import Bound
from abisolve.model.facts import Metadata
from abisolve.model.faults import Assessment, Fault
from abisolve.model.filenames import normal_name, split_conda_filename
from abisolve.model.files import FileKind, PackageFile
from abisolve.model.lock import LockedPin
from abisolve.model.remarks import Doubt
from abisolve.model.request import LockRequest
from abisolve.model.requires import EXTRA_TEST
from abisolve.model.target import Target
from abisolve.packages.session import Session
from abisolve.solve.inputs import Inputs
from abisolve.solve.limits import Limits, Range
from abisolve.solve.locking.pinned import PinnedFiles, assess_pinned
from abisolve.solve.solver import Solved, or_raise
from abisolve.solve.strategy import best_solution

_PLACE = "the project's lock"  # where a refusal says that a bound comes from


def to_mend(assessment: Assessment, strict: bool) -> list[Fault]:
    """The faults that make `check` fail, and that other versions might mend."""
    return [*assessment.errors, *(assessment.lost if strict else ())]


def name_of(file: PackageFile) -> str:
    """A package's name as a manifest spells it. A conda package may go by another in a solve."""
    return split_conda_filename(file.filename)[0] if file.kind is FileKind.CONDA else file.name


class Forecast:
    """Solves for one environment of a project, under bounds that are not in its manifest."""

    def __init__(
        self,
        session: Session,
        sources: Sources,
        target: Target,
        manifest: Path,
        stated: Stated,
        without: Sequence[Bound],
        locked: PinnedFiles,
    ) -> None:
        """`without` are bounds in the manifest that are to be left out."""
        self._session, self._target, self._manifest = session, target, manifest
        self._given, self._conda = stated
        self._sources = sources.with_files(self._given.options, self._given.routes)
        # A manager has built what it had to. Doing so again would take minutes, and run the package's code.
        wheels = {name for name, file in locked.files.items() if file.is_wheel}
        self._sources.only_binary |= wheels - self._sources.no_binary
        self._sources.stated, self._sources.amendments = _stated_metadata(locked), self._given.amendments
        self.strict = sources.settings.strict
        for bound in without:
            self._leave_out(bound)
        if self._conda and any(pin.name == "python" for pin in locked.stored.conda):
            # Bounds are for the Python that is locked. On another, the wheels are others too.
            python = CondaSpec(f"python {locked.target.markers['python_version']}.*", str(manifest))
            self._conda = self._conda._replace(constraints=[*self._conda.constraints, python])

    def by_versions(self, bounds: Sequence[Bound], pins: Mapping[str, LockedPin] | None = None) -> Solved:
        """The manager's answer, which goes by metadata alone, with the judgment of its links."""
        solved = self._solve(bounds, replace(self._target, host=None, unchecked=Doubt.NO_ABI()), pins or {})
        target, requires = self._target, {}
        if solved.conda:
            from abisolve.solve.conda.prefix import Prefix

            prefix = Prefix(self._session, target, (own.file for own in solved.conda.prefix.packages.values()))
            target, requires = prefix.target, prefix.requires
        files = solved.solution.selection.files
        assessment = assess_pinned(PinnedFiles(target, solved.repository, files, conda_requires=requires))
        solution = replace(solved.solution, report=assessment.report)
        return solved._replace(target=target, solution=solution, assessment=assessment)

    def linking(self, bounds: Sequence[Bound]) -> Solved:
        """The newest answer that links. Raise a Refusal if there is none."""
        return self._solve(bounds, self._target, {})

    def releases_after(self, file: PackageFile, solved: Solved) -> list[str]:
        """The versions above a file's that the manager could take, oldest first."""
        if file.is_conda and self._conda:
            from abisolve.solve.conda_and_pip import channels_of

            channels = channels_of(self._session, solved.inputs, self._target)
            records = channels.matching(CondaSpec(f"{name_of(file)} >{file.release}", str(self._manifest)))
            return [record.version for record in reversed(records)]
        repository, found = solved.repository, []
        for version in sorted(repository.versions(file.name)):
            if version > file.version and version.public != file.version.public:
                # A release with no file for this target counts: the manager locks for every platform.
                files = repository.files(file.name, version)
                is_yanked = files and files[0].yanked is not None
                if not is_yanked and (file.version.is_prerelease or not version.is_prerelease):
                    found.append(version.public)
        return found

    def _solve(self, bounds: Sequence[Bound], target: Target, pins: Mapping[str, LockedPin]) -> Solved:
        request = LockRequest(sources=[self._manifest], settings=self._sources.settings)
        inputs = Inputs(request, self._given, self._sources, pins, environment_file=self._conda)
        ranges = [Range(bound.name, bound.specifier, _PLACE, bound.is_conda, bound.is_dependency) for bound in bounds]
        return or_raise(best_solution(self._session, inputs, target, Limits(ranges)))

    def _leave_out(self, bound: Bound) -> None:
        """Take one line that says the same as a bound out of the request. The user may have written another."""
        if bound.is_conda and self._conda:
            others = list(self._conda.constraints)
            if own := next((spec for spec in others if spec.text == f"{bound.name} {bound.specifier}"), None):
                others.remove(own)
            self._conda = self._conda._replace(constraints=others)
            return
        lists = (
            [self._given.requirements] if bound.is_dependency else [self._given.constraints, self._given.requirements]
        )
        for lines in lists:
            if (at := next((at for at, line in enumerate(lines) if _says(line, bound)), None)) is not None:
                del lines[at]
                return


def _stated_metadata(locked: PinnedFiles) -> dict[str, Metadata]:
    """What a lock says of its sdists and source trees."""
    pins = {pin.name: pin for pin in locked.stored.pins}

    def requires(pin: LockedPin, seen: frozenset[str]) -> Iterator[str]:
        """No index has a source tree that another requires, so its own requirements stand for it."""
        for text in pin.requires:
            other = pins.get(project_of(text))
            if other is None or not locked.files[other.name].is_tree:
                yield text
            elif other.name not in seen:
                yield from requires(other, seen | {other.name})

    def metadata(pin: LockedPin) -> Metadata:
        lines = tuple(requires(pin, frozenset([pin.name])))
        extras = {extra for text in lines for _, extra in EXTRA_TEST.findall(text)}
        return Metadata(pin.name, pin.version or "0", None, lines, tuple(sorted(extras)))

    return {name: metadata(pin) for name, pin in pins.items() if not locked.files[name].is_wheel}


def _says(line: RequirementLine, bound: Bound) -> bool:
    requirement = line.requirement
    if normal_name(requirement.name) != bound.name:
        return False
    try:
        return requirement.specifier == SpecifierSet(bound.specifier)
    except ValueError:  # the user has changed it, in the manager's own syntax
        return True
