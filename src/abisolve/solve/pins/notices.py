"""What the user should know about a solution, other than whether it links."""

from collections.abc import Iterator

from abisolve.index.pytorch import BackendFinder
from abisolve.model.filenames import nightly_date, normal_name
from abisolve.model.remarks import Ignored, Notice, Remark
from abisolve.model.urls import local_path
from abisolve.solve.solver import Solved


def notices_on(solved: Solved) -> Iterator[Remark]:
    """The notices on a solution's files: pure wheels, added projects, nightlies, yanked files and so on."""
    solution, repository, files = solved.solution, solved.repository, solved.files
    for name in solution.pure:
        yield Notice.PURE_WHEEL(file=files[name])
    for name, fault in solution.inferred.items():
        yield Notice.ADDED(file=files[name], user=fault.package, soname=fault.libraries[0])
    yield from (Notice.UNDECLARED(file=files[name], user=user) for user, name in solved.undeclared)
    if nightlies := [file.name for file in files.values() if nightly_date(file.filename)]:
        yield Notice.NIGHTLIES(names=nightlies)
    yield from (Notice.YANKED(file=file) for file in files.values() if file.yanked is not None)
    if undated := [str(file) for file in repository.undated(files.values()) if not local_path(file.url)]:
        yield Notice.UNDATED(releases=undated)
    for name, extras in solution.selection.extras.items():
        offered = set(map(normal_name, repository.metadata(files[name]).extras)) if extras else set()
        yield from (Notice.NO_SUCH_EXTRA(file=files[name], extra=extra) for extra in sorted(extras - offered))
    if solved.problem.overrides or any(solved.given.amendments):
        yield Notice.OVERRIDES()
    if not files:
        yield Ignored.EVERYTHING()
    conda_names = map(normal_name, solved.conda.prefix.names if solved.conda else ())
    yield from (Ignored.UPGRADE(name=name) for name in sorted(solved.inputs.upgraded.difference(files, conda_names)))
    finder = repository.finder
    for name, file in files.items():
        is_usual = file.source in finder.locations.indexes
        if is_usual and isinstance(finder, BackendFinder) and (name, file.version) in finder.never_built:
            yield Notice.NOT_FROM_BACKEND(file=file, backend=solved.target.backend)
