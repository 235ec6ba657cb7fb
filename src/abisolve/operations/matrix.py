"""`abisolve matrix`: which releases of a project link against which releases of another, or run on which GPUs."""

from dataclasses import replace

from abisolve.model.errors import InputError
from abisolve.model.files import PackageFile
from abisolve.model.progress import ProgressCallback
from abisolve.model.query_results import GPU_COLUMNS, Cell, Matrix, State
from abisolve.model.remarks import Rejection
from abisolve.model.request import Settings
from abisolve.model.target import Gpu
from abisolve.operations.sessions import open_run
from abisolve.packages.repositories import backend_choices, open_repository
from abisolve.reporting.demangling import demangled
from abisolve.reporting.gpu_messages import gpu_name
from abisolve.reporting.matrix import cell_reasons
from abisolve.solve.linking.linker import Linker
from abisolve.solve.linking.pairs import Pairing


def matrix(extension: str, provider: str, latest: int, settings: Settings, progress: ProgressCallback | None) -> Matrix:
    """Judge each of the `latest` releases of an extension against each of those of a provider."""
    with open_run(settings, progress) as (session, sources, target):
        target = backend_choices(session, sources, target)[0]
        pairing = Pairing(open_repository(session, sources, target), target)
        rows, columns = pairing.releases(extension, latest), pairing.releases(provider, latest)[::-1]
        cells: dict[tuple[PackageFile, PackageFile], Cell] = {}
        for other in columns:  # a provider is the larger of the two, so each is decoded once
            for own in rows:
                session.report("comparing", len(cells), len(rows) * len(columns))
                cells[own, other] = _cell(pairing, own, other)
        session.report("comparing", 1, 1)
        table = tuple(tuple(cells[own, other] for other in columns) for own in rows)
        row_labels, column_labels = tuple(file.release for file in rows), tuple(file.release for file in columns)
        return Matrix(rows[0].name, columns[0].name, str(target.interpreter), row_labels, column_labels, table)


def _cell(pairing: Pairing, own: PackageFile, other: PackageFile) -> Cell:
    report = pairing.judged(own, other)
    unknown = [item.reason for item in report.unknown if item.package in (own.name, other.name)]
    faults = report.faults or report.warnings
    state: State = "fails" if report.faults else "unknown" if unknown else "doubtful" if faults else "links"
    symbols = sorted({demangled(symbol) for fault in report.faults for symbol in fault.symbols})
    is_declared = pairing.declared(own, other.name).contains(other.version, prereleases=True)
    return Cell(state, is_declared, cell_reasons(faults, unknown, own, other), tuple(symbols))


def gpu_matrix(project: str, latest: int, settings: Settings, progress: ProgressCallback | None) -> Matrix:
    """Judge each of the `latest` releases of a project on each of the GPUs that the settings name."""
    # `auto` would choose a backend for all the GPUs at once.
    is_usual = not (settings.torch_backend or settings.torch_channel or settings.torch_index_url)
    settings = replace(settings, torch_backend="pypi") if is_usual else settings
    with open_run(settings, progress) as (session, sources, target):
        if not (target.gpu and target.gpu.architectures):
            raise InputError("name a provider to compare with, or some GPUs, as in --gpu-arch V100,A100,H100")
        driver, columns = target.gpu.driver, target.gpu.architectures
        target = replace(backend_choices(session, sources, target)[0], is_auto=False)
        repository = open_repository(session, sources, target)
        rows = Pairing(repository, target).releases(project, latest)
        linkers = [Linker(repository, replace(target, gpu=Gpu(driver, (name,)))) for name in columns]
        table = tuple(tuple(_gpu_cell(linker, file) for linker in linkers) for file in rows)
    title = f"{target.interpreter}, with {gpu_name(Gpu(driver))}" if driver else str(target.interpreter)
    return Matrix(rows[0].name, GPU_COLUMNS, title, tuple(file.release for file in rows), columns, table)


def _gpu_cell(linker: Linker, file: PackageFile) -> Cell:
    faults = linker.on_gpu(file)
    if not (faults or linker.has_kernels(file)):
        return Cell("unknown", True, cell_reasons((), [Rejection.NO_KERNELS()], file))
    state: State = "fails" if linker.alone(file) else "doubtful" if faults else "links"
    return Cell(state, True, cell_reasons(faults, (), file))
