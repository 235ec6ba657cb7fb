"""Why there is no solution, and what would give one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.faults import most_telling
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Cause, Rejection
from abisolve.model.requires_dist import all_of, is_exact
from abisolve.model.results import LinkFault
from abisolve.reporting.fault_messages import fault_details, published
from abisolve.reporting.wordings import worded
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.learning import LearnedConflicts
from abisolve.resolve.problem import Conflict
from abisolve.resolve.reasons import Clash, DeadEnd, GaveUp, Reason, Rejected, walk
from abisolve.resolve.resolvelib_types import Information, Requirement
from abisolve.resolve.unsolvable import Hint, Unsolvable
from abisolve.solve.conda.records import CondaUnsolvable
from abisolve.solve.strategy_refusals import NoCondaSolution
from abisolve.util.grouping import grouped
from abisolve.util.words import counted, listed, version_range

_FILES_IN_DETAIL = 2
_PROJECTS_IN_DETAIL = 4
_MAX_LINES = 12
_CONDA_LINES = 25
_LIMITS = {"steps": "{:,} steps", "sets": "checking {} sets of versions", "pairs": "trying {} pairs of files"}


def no_solution(refusal: Unsolvable) -> NoSolutionError:
    """The public error for a refusal."""
    hints = refusal.hint and _hint(refusal.hint, refusal.tried), _older_python(refusal.conflicts)
    hint = "; or ".join(filter(None, hints)) or None
    if not hint and refusal.from_source:
        names = ",".join(refusal.from_source)
        hint = f"choose a torch and a Python that have a wheel, or take the sdist with --no-binary {names}"
    return NoSolutionError(
        _block(_message(refusal), map(worded, refusal.remarks)), hint, _faults(refusal), refusal.gave_up
    )


def no_conda_solution(refusal: NoCondaSolution) -> NoSolutionError:
    """The error for wheels that link against no set of conda packages."""
    error, tries = no_solution(refusal.first), refusal.tries
    outcome = f"gave up after {tries} other sets of" if tries else "found no better"
    python = f"those that it started from have CPython {refusal.first.finder.problem.markers['python_full_version']}"
    return NoSolutionError(f"{error}\n  {outcome} conda packages; {python}", error.hint, error.faults, refusal.gave_up)


def conda_unsolvable(refusal: CondaUnsolvable) -> NoSolutionError:
    """The error for conda packages whose versions cannot be solved, in the words of conda's solver."""
    lines = refusal.explanation.strip().splitlines()[:_CONDA_LINES]
    return NoSolutionError(_block("the conda packages have no solution:", lines))


def no_candidates(refusal: Unsolvable) -> NoSolutionError:
    """The error for another installer's request, whose requirements we cannot quote."""
    gave_up = refusal.gave_up
    headline = f"{'gave up on finding' if gave_up else 'found no'} candidates that link"
    lines = "\n  ".join(_link_lines(refusal.conflicts))
    return NoSolutionError(f"{headline}; {lines}", None, _faults(refusal), gave_up)


def _faults(refusal: Unsolvable) -> list[LinkFault]:
    return [published(fault, c.versions, "error") for c in refusal.tried for fault in c.faults]


def _message(refusal: Unsolvable) -> str:
    cause, finder, learned = refusal.cause, refusal.finder, refusal.learned
    if isinstance(cause, GaveUp):
        limit = _LIMITS[cause.args[1]].format(cause.args[0])
        headline = f"gave up after {limit}; a solution may exist, and a pin or a lower bound would narrow the search"
        return _block(headline, _link_lines(refusal.tried))
    reasons = list(walk(cause.proof))
    conflicts = list(dict.fromkeys(reason for reason in reasons if isinstance(reason, Conflict)))
    lines = list(dict.fromkeys(_version_lines(reasons, finder, learned)))
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [f"and {len(lines) - _MAX_LINES + 1} more such reasons"]
    if conflicts:
        conflicts += _alike(conflicts, refusal)
        provider = conflicts[0].files[-1]
        caps = _caps(provider.name, reasons, finder) if provider.source and _only_names(conflicts) else []
        unguarded = dict.fromkeys(
            worded(Cause.UNGUARDED(package=fault.package, root=fault.root))
            for conflict in conflicts
            for fault in conflict.faults
            if not conflict.presumed and learned.linker.import_role(conflict.files[0], fault.root) == "unguarded"
        )
        headline = _link_headline(conflicts, finder)
        if caps and headline.endswith(f"any version of {provider.name}"):
            headline += " that the other packages allow"
        return _block(headline, [*_link_lines(conflicts), *caps, *lines, *unguarded])
    if not cause.proof.reasons:
        return lines[0]
    stated = (d for reason in reasons if isinstance(reason, DeadEnd) for d, parent in reason.requirements if not parent)
    wishes = list(dict.fromkeys(f"{requirement} ({requirement.place})" for requirement in stated))
    return _block(f"no set of versions meets {listed(wishes)}", lines)


def _only_names(conflicts: Iterable[Conflict]) -> bool:
    """Whether there are faults, and all of them are of Python names."""
    return {fault.is_native for conflict in conflicts for fault in conflict.faults} == {False}


def _alike(conflicts: Sequence[Conflict], refusal: Unsolvable) -> list[Conflict]:
    """A conflict for each further release that lacks a Python name. A proof lets one stand for them all."""
    edges = {(c.files[0], c.files[-1].name) for c in conflicts if _only_names([c]) and len(c.files) == 2}
    told, found = {conflict.files for conflict in conflicts}, {}
    for conflict in refusal.tried:
        user, provider = conflict.files[0], conflict.files[-1]
        is_allowed = all(line.admits(provider) for line in refusal.finder.stated if line.name == provider.name)
        if (user, provider.name) in edges and conflict.files not in told and is_allowed and _only_names([conflict]):
            found[conflict.files] = conflict
    return list(found.values())


def _caps(name: str, reasons: Sequence[Reason], finder: CandidateFinder) -> list[str]:
    """A requirement of a package that keeps a project below its newest release. A requested package's is best."""
    newest, requested = finder.repository.versions(name)[:1], {line.name for line in finder.stated}
    pairs = [pair for reason in reasons if isinstance(reason, DeadEnd) for pair in reason.requirements]
    pairs += (pair for reason in reasons if isinstance(reason, Clash) for pair in reason.rivals)
    caps = [
        (pair.parent.file.name not in requested, who_requires(pair))
        for pair in pairs
        if pair.parent
        and pair.requirement.name == name
        and not all(pair.requirement.specifier.contains(version, prereleases=True) for version in newest)
    ]
    return [min(caps)[1]] if caps else []


def _older_python(conflicts: Iterable[Conflict]) -> str | None:
    """The last Python that has all the names of the standard library which the newest failing releases need."""
    newest = (by_file[max(by_file, key=lambda file: file.version)] for by_file in _by_user(conflicts).values())
    causes = (fault.cause for same in newest for conflict in same for fault in conflict.faults)
    dropped = [dict(cause.values) for cause in causes if cause and cause.kind is Cause.DROPPED_FROM_PYTHON]
    if first := min(dropped, key=lambda values: values["minor"], default=None):
        python = f"3.{first['minor'] - 1}"
        return f"use Python {python}, the last that has {first['name']}: give --python-version {python}"
    return None


def _hint(hint: Hint, tried: Sequence[Conflict]) -> str:
    changes = dict.fromkeys(f"{file.name}=={file.version} at {place}" for file, place in hint.changes)
    lead = "other versions import" if _only_names(tried) else "other versions link"
    if hint.pair:
        names = {file.name for file in hint.pair}
        between = [conflict for conflict in tried if names <= {file.name for file in conflict.files}]
        lead = f"{hint.pair[0]} {'imports with' if _only_names(between or tried) else 'links against'} {hint.pair[1]}"
    if hint.running:
        lead = f"{listed(list(map(str, hint.running)))} would run"
    return f"{lead}: write {listed(list(changes))}"


def versions_of(files: Iterable[PackageFile]) -> str:
    """`torch 2.3.0 and 2.3.1`, or for many `torch 2.4.0 to 2.9.1 (11 versions)`."""
    files = list(files)
    versions = list(dict.fromkeys(file.release for file in sorted(files, key=lambda file: file.version)))
    return f"{files[0].name} {version_range(versions)}"


def _block(headline: str, lines: Iterable[str]) -> str:
    return "\n  ".join([headline, *lines])


def _limited(files: Collection[PackageFile], finder: CandidateFinder, *, every: str) -> str:
    """Name the files that were tried, and the user's line that kept the search to them."""
    first = next(iter(files))
    limit = next((d for d in finder.stated if d.name == first.name and (d.specifier or d.file)), None)
    if first.is_conda:
        return str(first)
    if len({file.version for file in files}) == 1:
        if limit:
            return f"{first}, which {limit.place} {'pins' if limit.file or is_exact(limit.specifier) else 'allows'},"
        if every == "any":
            return str(first)
    return f"{every} version of {first.name}" + (f" that {limit.place} allows" if limit else "")


def _by_user(conflicts: Iterable[Conflict]) -> dict[str, dict[PackageFile, list[Conflict]]]:
    """The conflicts by the project and the file that fails. The project with the fewest files comes first."""
    found: dict[str, dict[PackageFile, list[Conflict]]] = defaultdict(lambda: defaultdict(list))
    for conflict in conflicts:
        found[conflict.files[0].name][conflict.files[0]].append(conflict)
    return dict(sorted(found.items(), key=lambda item: len(item[1])))


def _link_headline(conflicts: Sequence[Conflict], finder: CandidateFinder) -> str:
    users = _by_user(conflicts)
    verb, preposition = ("import", "with") if _only_names(conflicts) else ("link", "against")
    if all(fault.basis == "gpu" and not fault.providers for conflict in conflicts for fault in conflict.faults):
        user = _limited(next(iter(users.values())), finder, every="no")
        return f"{user} {'runs' if user.startswith('no version') else 'does not run'} on the target's GPU"
    if len(users) > 1:
        names = list(dict.fromkeys([*users, *(conflict.files[-1].name for conflict in conflicts)]))
        if len(names) > _PROJECTS_IN_DETAIL + 1:
            names[_PROJECTS_IN_DETAIL:] = [counted(len(names) - _PROJECTS_IN_DETAIL, "more project")]
        return f"no versions of {listed(names)} that the request allows {verb} together"
    user = _limited([conflict.files[0] for conflict in conflicts], finder, every="no")
    text = f"{user} {verb}s" if user.startswith("no version") else f"{user} does not {verb}"
    name = next((c.files[-1].name for c in conflicts if len(c.files) > 1), None)
    if name is None:
        return f"{text} on this target"
    providers = [file for conflict in conflicts for file in conflict.files if file.name == name]
    return f"{text} {preposition} {_limited(providers, finder, every='any')}".rstrip(",")


def _link_lines(conflicts: Sequence[Conflict]) -> Iterator[str]:
    users = _by_user(conflicts)
    in_detail = _FILES_IN_DETAIL if len(users) == 1 else 1
    for by_file in list(users.values())[:_PROJECTS_IN_DETAIL]:
        unread = [file for file in by_file if all(c.presumed and c.faults[0].behind for c in by_file[file])]
        unread = unread if len(unread) < len(by_file) else []
        files = sorted((file for file in by_file if file not in unread), key=lambda file: file.version, reverse=True)
        for file in files[:in_detail]:
            # What the loader model saw in full says more than what a probe found.
            first, *later = sorted(by_file[file], key=lambda conflict: conflict.presumed)
            has_twin = any(other != file and other.version == file.version for other in files)
            for fault in most_telling(first.faults, 3):
                headline, *rest = fault_details(fault, first.versions)
                yield from (f"{file.filename if has_twin else file}: {headline}", *rest)
            partners = grouped((conflict.files[-1].name, conflict.files[-1]) for conflict in later)
            if later:
                yield f"  it also fails with {listed([versions_of(tried) for tried in partners.values()])}"
        if len(files) > in_detail:
            yield f"{versions_of(files[in_detail:])}: tried too, with faults of their own"
        if unread:
            yield f"{versions_of(unread)}: not read, since their CUDA can be no nearer"
    if others := list(users)[_PROJECTS_IN_DETAIL:]:
        yield f"{counted(len(others), 'more project')} had faults too, such as {others[0]}"


def who_requires(pair: Information) -> str:
    """Such as `requirements.in:3 requires torch>=2`."""
    requirement, parent = pair
    return f"{requirement.place if parent is None else parent.file} requires {requirement}"


def _why_none(requirements: Sequence[Requirement], finder: CandidateFinder) -> str:
    """Why one requirement, with the constraints on its project, has no file."""
    name = requirements[0].name
    limits = [limit for limit in finder.constraints.get(name, []) if limit not in requirements]
    specifier = all_of(requirement.specifier for requirement in requirements)
    repository = finder.repository
    direct = any(requirement.file for requirement in (*requirements, *limits))
    fitting = () if direct else specifier.filter(repository.versions(name), prereleases=True)
    if limits and (direct or any(repository.files(name, version) for version in fitting)):
        return listed([f"{limit.place} constrains it to {limit}" for limit in limits])
    return worded(repository.why_none(name, specifier))


def _has_better_twin(rejected: Rejected, finder: CandidateFinder) -> bool:
    """Whether a file's release has another that is what this one is not: a wheel, or one for the target's platform."""
    file, kind = rejected.file, rejected.reason.kind
    others = finder.repository.files(file.name, file.version) if file.source else ()
    if kind is Rejection.NOT_A_WHEEL:
        return any(other.is_wheel for other in others)
    return kind is Rejection.NO_NATIVE_CODE and any(o != file and is_platform_wheel(o.filename) for o in others)


def _version_lines(reasons: Sequence[Reason], finder: CandidateFinder, learned: LearnedConflicts) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[PackageFile]] = defaultdict(list)
    first_requirement: dict[tuple[str, ...], list[str]] = defaultdict(list)
    pinned: dict[tuple[str, ...], list[PackageFile]] = defaultdict(list)
    tried = {(file.name, file.version) for reason in reasons if isinstance(reason, Conflict) for file in reason.files}
    for reason in reasons:
        if isinstance(reason, Rejected):
            if _has_better_twin(reason, finder):
                continue  # that its sdist is no way out goes without saying
            if (reason.file.name, reason.file.version) in tried:  # another file of the release has its fault told
                yield f"{reason.file.filename}: {worded(reason.reason)}"
            else:
                groups[reason.file.name, worded(reason.reason)].append(reason.file)
        elif isinstance(reason, Clash):
            if reason.rivals:
                but = listed([who_requires(pair) for pair in reason.rivals])
            else:
                but = "" if reason.pinned else _why_none([reason.requirement], finder)
            key: tuple[str, ...] = reason.file.name, reason.requirement.name, but
            groups[key].append(reason.file)
            fault = learned.added.get(reason.file, {}).get(reason.requirement.name)
            first_requirement[key].append(
                f"{reason.requirement}" + (f" for {listed(fault.libraries)}" if fault else "")
            )
            pinned[key] += filter(None, [reason.pinned])
        elif isinstance(reason, DeadEnd) and not reason.reasons:
            who = listed([who_requires(pair) for pair in reason.requirements])
            requirements = [requirement for requirement, _ in reason.requirements]
            yield f"{who}, " + (
                "which cannot all hold" if len(requirements) > 1 else f"but {_why_none(requirements, finder)}"
            )
    for key, files in groups.items():
        if len(key) == 2:
            yield f"{versions_of(files)}: {'each ' if len({f.version for f in files}) > 1 else ''}{key[1]}"
            continue
        made = list(dict.fromkeys(first_requirement[key]))
        wanted = made[0] if len(made) == 1 else f"another {key[1]} (the newest, {made[0]})"
        but = key[2] or f"the rest of the request needs {versions_of(pinned[key])}"
        yield f"{versions_of(files)}: requires {wanted}, but {but}"


REFUSALS: dict[type[Refusal], Callable[[Any], NoSolutionError]] = {
    Unsolvable: no_solution,
    NoCondaSolution: no_conda_solution,
    CondaUnsolvable: conda_unsolvable,
}
