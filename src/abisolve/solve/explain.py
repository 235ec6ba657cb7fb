"""Why there is no solution, and what would give one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abisolve.errors import NoSolutionError
from abisolve.files import PackageFile
from abisolve.link import wording
from abisolve.solve.demands import Catalogue, Demand
from abisolve.solve.knowledge import Knowledge
from abisolve.solve.pip_order import Information
from abisolve.solve.problem import Conflict, Selection
from abisolve.solve.search import Clash, DeadEnd, GaveUp, Impossible, Reason, Rejected
from abisolve.words import counted, listed

_FILES_IN_DETAIL = 2
_PROJECTS_IN_DETAIL = 4
_MAX_LINES = 12


class Refusal(NoSolutionError):
    """With what stood in the way, from which the conda side learns."""

    conflicts: Sequence[Conflict] = ()
    demands: Sequence[Demand] = ()
    only_side_modules = False  # all that fails are modules of conda packages that their main import does not load


def failure(cause: Impossible | GaveUp, catalogue: Catalogue, knowledge: Knowledge) -> Refusal:
    faults = [wording.published(fault, c.versions, "error") for c in knowledge.conflicts for fault in c.faults]
    refusal = Refusal(_message(cause, catalogue, knowledge), None, faults, isinstance(cause, GaveUp))
    reasons = list(_walk(cause.proof)) if isinstance(cause, Impossible) else knowledge.conflicts
    refusal.conflicts = [reason for reason in reasons if isinstance(reason, Conflict)]
    refusal.demands = [reason.demand for reason in reasons if isinstance(reason, Clash)]
    refusal.demands += [demand for reason in reasons if isinstance(reason, DeadEnd) for demand, _ in reason.demands]
    refusal.demands += [limit for limits in catalogue.constraints.values() for limit in limits]
    refusal.only_side_modules = all(
        c.files[0].is_conda and knowledge.linker.standing(c.files[0], fault.root) != "main"
        for c in refusal.conflicts
        for fault in c.faults
    )
    return refusal


def _message(cause: Impossible | GaveUp, catalogue: Catalogue, knowledge: Knowledge) -> str:
    if isinstance(cause, GaveUp):
        headline = f"gave up {cause}; a solution may exist, and a pin or a lower bound would narrow the search"
        return _block(headline, _link_lines(knowledge.conflicts))
    reasons = list(_walk(cause.proof))
    conflicts = list(dict.fromkeys(reason for reason in reasons if isinstance(reason, Conflict)))
    lines = list(_version_lines(reasons, catalogue, knowledge))
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [f"and {len(lines) - _MAX_LINES + 1} more such reasons"]
    if conflicts:
        return _block(_link_headline(conflicts, catalogue), [*_link_lines(conflicts), *lines])
    if not cause.proof.reasons:
        return lines[0]
    stated = (d for reason in reasons if isinstance(reason, DeadEnd) for d, parent in reason.demands if not parent)
    wishes = list(dict.fromkeys(f"{demand} ({demand.place})" for demand in stated))
    return _block(f"no set of versions meets {listed(wishes)}", lines)


def hint(selection: Selection, catalogue: Catalogue, knowledge: Knowledge) -> str | None:
    files = selection.files
    stated = (*catalogue.roots, *(demand for demands in catalogue.constraints.values() for demand in demands))
    changes = {
        f"{demand.name}=={files[demand.name].version} at {demand.place}": None
        for demand in stated
        if demand.name in files and not demand.admits(files[demand.name])
    }
    if not changes:
        return None
    pairs = [f"{files[a]} links against {files[b]}" for a, b in knowledge.edges if a in files and b in files]
    return f"{pairs[0] if pairs else 'other versions link'}: write {listed(list(changes))}"


def versions_of(files: Iterable[PackageFile]) -> str:
    """`torch 2.3.0 and 2.3.1`, or for many `torch 2.4.0 to 2.9.1 (11 versions)`."""
    files = list(files)
    versions = list(dict.fromkeys(file.release for file in sorted(files, key=lambda file: file.version)))
    if len(versions) <= 3:
        return f"{files[0].name} {listed(versions)}"
    return f"{files[0].name} {versions[0]} to {versions[-1]} ({len(versions)} versions)"


def _block(headline: str, lines: Iterable[str]) -> str:
    return "\n  ".join([headline, *lines])


def _walk(proof: DeadEnd) -> Iterator[Reason]:
    seen: set[int] = set()
    stack: list[Reason] = [proof]
    while stack:
        reason = stack.pop()
        if id(reason) not in seen:
            seen.add(id(reason))
            yield reason
            if isinstance(reason, DeadEnd):
                stack += reversed(reason.reasons)


def _limited(files: Collection[PackageFile], catalogue: Catalogue, *, every: str) -> str:
    """Name the files that were tried, and the user's line that kept the search to them."""
    first = next(iter(files))
    stated = (*catalogue.roots, *catalogue.constraints.get(first.name, ()))
    limit = next((d for d in stated if d.name == first.name and (d.specifier or d.file)), None)
    if first.is_conda:
        return str(first)
    if len({file.version for file in files}) == 1 and (limit or every == "any"):
        return f"{first}, which {limit.place} {'pins' if _pins(limit) else 'allows'}," if limit else str(first)
    return f"{every} version of {first.name}" + (f" that {limit.place} allows" if limit else "")


def _pins(demand: Demand) -> bool:
    return bool(demand.file) or any(part.operator in ("==", "===") for part in demand.specifier)


def _link_headline(conflicts: Sequence[Conflict], catalogue: Catalogue) -> str:
    first = conflicts[0]
    related = [conflict for conflict in conflicts if conflict.files[0].name == first.files[0].name]
    user = _limited([conflict.files[0] for conflict in related], catalogue, every="no")
    text = f"{user} links" if user.startswith("no version") else f"{user} does not link"
    name = next((c.files[-1].name for c in related if len(c.files) > 1), None)
    if name is None:
        return f"{text} on this target"
    providers = [file for conflict in related for file in conflict.files if file.name == name]
    return f"{text} against {_limited(providers, catalogue, every='any')}".rstrip(",")


def _link_lines(conflicts: Sequence[Conflict]) -> Iterator[str]:
    by_project: dict[str, dict[PackageFile, list[Conflict]]] = defaultdict(lambda: defaultdict(list))
    for conflict in conflicts:
        by_project[conflict.files[0].name][conflict.files[0]].append(conflict)
    for by_file in list(by_project.values())[:_PROJECTS_IN_DETAIL]:
        files = list(by_file)
        for file in files[:_FILES_IN_DETAIL]:
            first, *later = by_file[file]
            has_twin = any(other != file and other.version == file.version for other in files)
            for fault in wording.most_telling(first.faults, 3):
                headline, *rest = wording.details(fault, first.versions)
                yield from (f"{file.filename if has_twin else file}: {headline}", *rest)
            partners: dict[str, list[PackageFile]] = defaultdict(list)
            for conflict in later:
                partners[conflict.files[-1].name].append(conflict.files[-1])
            if later:
                yield f"  it also fails with {listed([versions_of(tried) for tried in partners.values()])}"
        if files[_FILES_IN_DETAIL:]:
            yield f"{versions_of(files[_FILES_IN_DETAIL:])}: tried too, with faults of their own"
    if others := list(by_project)[_PROJECTS_IN_DETAIL:]:
        yield f"{counted(len(others), 'more project')} had faults too, such as {others[0]}"


def _who(pair: Information) -> str:
    demand, parent = pair
    return f"{demand.place if parent is None else parent.file} requires {demand}"


def _why_none(demands: Sequence[Demand], catalogue: Catalogue) -> str:
    """Why one demand, with the constraints on its project, has no file."""
    name = demands[0].name
    limits = [limit for limit in catalogue.constraints.get(name, []) if limit not in demands]
    specifier = SpecifierSet([part for demand in demands for part in demand.specifier])
    repository = catalogue.repository
    direct = any(demand.file for demand in (*demands, *limits))
    fitting = () if direct else specifier.filter(repository.versions(name), prereleases=True)
    if limits and (direct or any(repository.files(name, version) for version in fitting)):
        return listed([f"{limit.place} constrains it to {limit}" for limit in limits])
    return repository.why_none(name, specifier)


def _version_lines(reasons: Sequence[Reason], catalogue: Catalogue, knowledge: Knowledge) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[PackageFile]] = defaultdict(list)
    first_demand: dict[tuple[str, ...], list[str]] = defaultdict(list)
    pinned: dict[tuple[str, ...], list[PackageFile]] = defaultdict(list)
    for reason in reasons:
        if isinstance(reason, Rejected):
            groups[reason.file.name, reason.reason].append(reason.file)
        elif isinstance(reason, Clash):
            if reason.rivals:
                but = listed([_who(pair) for pair in reason.rivals])
            else:
                but = "" if reason.pinned else _why_none([reason.demand], catalogue)
            key: tuple[str, ...] = reason.file.name, reason.demand.name, but
            groups[key].append(reason.file)
            fault = knowledge.added.get(reason.file, {}).get(reason.demand.name)
            first_demand[key].append(f"{reason.demand}" + (f" for {listed(fault.libraries)}" if fault else ""))
            pinned[key] += filter(None, [reason.pinned])
        elif isinstance(reason, DeadEnd) and not reason.reasons:
            who = listed([_who(pair) for pair in reason.demands])
            demands = [demand for demand, _ in reason.demands]
            yield f"{who}, " + ("which cannot all hold" if demands[1:] else f"but {_why_none(demands, catalogue)}")
    for key, files in groups.items():
        if len(key) == 2:
            yield f"{versions_of(files)}: {'each ' if len({f.version for f in files}) > 1 else ''}{key[1]}"
            continue
        demands_made = list(dict.fromkeys(first_demand[key]))
        wanted = demands_made[0] if len(demands_made) == 1 else f"another {key[1]} (the newest, {demands_made[0]})"
        but = key[2] or f"the rest of the request needs {versions_of(pinned[key])}"
        yield f"{versions_of(files)}: requires {wanted}, but {but}"
