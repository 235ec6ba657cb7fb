"""`abisolve which`, for a Python name: the releases of one project that have it. They are read from its index."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise

import stdlibs
from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.data.standard_library import dropped_in
from abisolve.files.inputs.applicable_lines import direct_file
from abisolve.files.inputs.requirements import parse_line
from abisolve.link.names.lookup import Answer, Namespace, Presence
from abisolve.model.filenames import normal_name
from abisolve.model.package_file import PackageFile
from abisolve.model.query_results import Search, SymbolProvider
from abisolve.model.request import Settings
from abisolve.model.results import ProgressCallback
from abisolve.operations.opening import open_run
from abisolve.packages.repository import Repository, backend_choices, open_repository

_FIRST_READ = 40  # of more releases, this many are read, and then those between two that differ


def is_known_module(name: str) -> bool:
    """Whether a name lies in a module that data/ has."""
    return bool(_project_in_data(name) or dropped_in(name))


def which_name(
    name: str, projects: Sequence[str], settings: Settings, progress: ProgressCallback | None
) -> tuple[list[SymbolProvider], list[Search]]:
    """The releases that have a dotted name, and where it was looked for. `projects` are requirements."""
    top, in_data = name.partition(".")[0], _project_in_data(name)
    found, searches = [], []
    origin = "option" if projects else "data" if in_data else "name"
    if not projects and top in stdlibs.module_names and dropped_in(name):
        bound = f"python<3.{(dropped_in(name) or ('', 0))[1]}"
        found.append(SymbolProvider("python", "", name, name, (), (), kind="python", requirement=bound))
    if origin == "name" and top in stdlibs.module_names:  # a project of that name has nothing to do with it
        return found, [Search("python", "standard library")]
    with open_run(settings, progress) as (session, sources, target):
        repository = open_repository(session, sources, backend_choices(session, sources, target)[0])
        for text in projects or [in_data or top.strip("_") or "python"]:
            line = parse_line(text, "--project")
            files = [direct_file(line, repository)] if line.requirement.url else _wheels(repository, line.requirement)
            answers = _read(files, partial(_look_up, repository, name), repository)
            has_top = any(answer.name != top or answer.presence > Presence.UNSEEN for answer in answers.values())
            searches.append(Search(text, origin, len(files), len(answers), has_top))
            found += _provider(name, answers) if has_top else ()
    return [item for item in found if item.requirement or item.maybe_ranges], searches


def _project_in_data(name: str) -> str | None:
    return next(filter(None, map(MODULE_PROJECTS.get, accumulate(name.split("."), "{}.{}".format))), None)


def _wheels(repository: Repository, requirement: Requirement) -> list[PackageFile]:
    """A wheel of each release, for any Python, the oldest first."""
    project = repository.project(normal_name(requirement.name))
    versions = requirement.specifier.filter(project.versions, prereleases=repository.sources.settings.pre or None)
    files = (project.any_wheel(version) for version in sorted(versions) if project.filenames(version))
    return [file for file in files if file and file.yanked is None]


def _look_up(repository: Repository, name: str, file: PackageFile) -> Answer:
    package, dotted = repository.package(file), name.replace(".", ":", 1)
    answer = Namespace([package], Presence.UNSEEN).find(dotted)
    # What follows a class or another object is not read, so any word would be found there.
    if answer.presence is Presence.PRESENT and "." in dotted:
        other = Namespace([package], Presence.MAYBE).find(f"{dotted.rpartition('.')[0]}.no such name")
        return answer._replace(presence=Presence.MAYBE) if other.presence is Presence.PRESENT else answer
    return answer


def _read(
    files: Sequence[PackageFile], look_up: Callable[[PackageFile], Answer], repository: Repository
) -> dict[PackageFile, Answer]:
    """The answers of some releases, in their order. Two that differ have no other release between them."""
    answers: dict[int, Answer] = {}
    places = sorted({(len(files) - 1) * step // _FIRST_READ for step in range(_FIRST_READ + 1)}) if files else []
    while places:
        with repository.session.working_on(f"reading {len(places)} releases of {files[0].name}"):
            read = repository.session.lookups.map(look_up, [files[place] for place in places])
            answers.update(zip(places, read, strict=True))
        gaps = (pair for pair in pairwise(sorted(answers)) if pair[1] - pair[0] > 1)
        places = [(low + high) // 2 for low, high in gaps if answers[low].presence != answers[high].presence]
    return {files[place]: answers[place] for place in sorted(answers)}


def _provider(name: str, answers: Mapping[PackageFile, Answer]) -> Iterator[SymbolProvider]:
    """The ranges of the releases that have a name or may, and the requirement for the latest that has it."""
    shown = [answer for answer in answers.values() if answer.presence is Presence.PRESENT]
    # A module that makes names as it runs lacks one only if another release shows it.
    doubtful = (Presence.MAYBE,) if shown else (Presence.MAYBE, Presence.UNSEEN)

    def state(file: PackageFile) -> str:
        presence = answers[file].presence
        return "has" if presence is Presence.PRESENT else "may" if presence in doubtful else "lacks"

    runs = [(kind, [Version(file.version.public) for file in run]) for kind, run in groupby(answers, state)]
    has, may = (tuple((str(run[0]), str(run[-1])) for kind, run in runs if kind == k) for k in ("has", "may"))
    project, requirement = next(iter(answers)).name, None
    if shown:
        last = max(place for place, (kind, _) in enumerate(runs) if kind == "has")
        limits = [f">={_short(runs[last][1][0])}"] if any(kind == "lacks" for kind, _ in runs[:last]) else []
        limits += [f"<{_short(run[0])}" for _, run in runs[last + 1 : last + 2]]
        requirement = project + ",".join(limits)
    paths = tuple(dict.fromkeys(path for answer in reversed(shown) for _, path in answer.files[-1:]))
    yield SymbolProvider(project, "", name, name, paths, has, kind="python", maybe_ranges=may, requirement=requirement)


def _short(version: Version) -> str:
    return re.sub(r"(\.0)+$", "", str(version))
