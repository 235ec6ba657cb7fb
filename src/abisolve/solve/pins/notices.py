"""What the user should know about a solution, other than whether it links."""

from collections.abc import Iterator

from abisolve.index.pytorch import BackendFinder
from abisolve.model.filenames import nightly_date, normal_name
from abisolve.model.remarks import Ignored, Notice, Remark, Stated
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
    yield from _on_sources(solved)
    yield from solved.target.code.notices
    for file in files.values():
        if file.built:
            yield Notice.BUILT(file=file, against=list(map(str, file.built.against)))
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


def _on_sources(solved: Solved) -> Iterator[Remark]:
    """The notices on sdists and source trees: which are still to be compiled, and whose requirements are in doubt."""
    files = (file for file in solved.files.values() if not (file.is_binary or file.is_conda or file.is_installed))
    found = {file: solved.repository.source(file) for file in files}
    for file, source in found.items():
        if source.doubt and source.doubt.kind is not Stated.FRAMEWORK:
            yield Notice.UNCONFIRMED(file=file, why=source.doubt)
    if waiting := [file for file, source in found.items() if source.frameworks and not solved.inputs.builds]:
        frameworks = sorted({name for file in waiting for name in found[file].frameworks})
        has_looked = solved.inputs.request.settings.prebuilt
        published = [file.name for file in waiting if not has_looked and solved.target.rules.prebuilt(file.name)]
        yield Notice.TO_BE_COMPILED(files=list(map(str, waiting)), frameworks=frameworks, published=published)
