"""`abisolve matrix`: which releases of a project link against which releases of another, or run on which GPUs."""

from dataclasses import replace

from abisolve.model.errors import InputError
from abisolve.model.package_file import PackageFile
from abisolve.model.query_results import GPU_COLUMNS, Cell, Matrix, State
from abisolve.model.remarks import Rejection
from abisolve.model.request import Settings
from abisolve.model.results import ProgressCallback
from abisolve.model.target import Gpu
from abisolve.operations.opening import open_run
from abisolve.operations.pairs import Pairing
from abisolve.packages.repository import backend_choices, open_repository
from abisolve.reporting.demangling import demangled
from abisolve.reporting.matrix import cell_reasons
from abisolve.solve.linking.linker import Linker


def matrix(extension: str, provider: str, latest: int, settings: Settings, progress: ProgressCallback | None) -> Matrix:
    """Judge each of the `latest` releases of an extension against each of those of a provider."""
    with open_run(settings, progress) as (session, sources, target):
        target = backend_choices(session, sources, target)[0]
        pairing = Pairing(open_repository(session, sources, target), target)
        rows, columns = pairing.releases(extension, latest), pairing.releases(provider, latest)[::-1]
        cells: dict[tuple[PackageFile, PackageFile], Cell] = {}
        for column in columns:  # a provider is the larger of the two, so each is decoded once
            for row in rows:
                session.report("comparing", len(cells), len(rows) * len(columns))
                cells[row, column] = _cell(pairing, row, column)
        session.report("comparing", 1, 1)
    table = tuple(tuple(cells[row, column] for column in columns) for row in rows)
    down, across = (tuple(file.release for file in files) for files in (rows, columns))
    return Matrix(rows[0].name, columns[0].name, str(target.interpreter), down, across, table)


def _cell(pairing: Pairing, extension: PackageFile, provider: PackageFile) -> Cell:
    report = pairing.judged(extension, provider)
    unknown = [item.reason for item in report.unknown if item.package in (extension.name, provider.name)]
    faults = report.faults or report.warnings
    files = {extension.name: extension, provider.name: provider}
    roles = (pairing.linker.import_role(files[f.package], f.root) for f in report.faults if f.package in files)
    # A package is of use without a side module of Python's, of which most have hundreds.
    fails = any(fault.is_native for fault in report.faults) or any(role != "side" for role in roles)
    state: State = "fails" if fails else "unknown" if unknown else "doubtful" if faults else "links"
    symbols = sorted({demangled(symbol) for fault in report.faults for symbol in fault.symbols})
    names = sorted({name for fault in report.faults if not fault.is_native for name in fault.symbols})
    is_declared = pairing.declared(extension, provider.name).contains(provider.version, prereleases=True)
    return Cell(state, is_declared, cell_reasons(faults, unknown, extension, provider), tuple(symbols), tuple(names))


def gpu_matrix(project: str, latest: int, settings: Settings, progress: ProgressCallback | None) -> Matrix:
    """Judge each of the `latest` releases of a project on each of the GPUs that the settings name."""
    # `auto` would choose a backend for all the GPUs at once.
    if not (settings.torch_backend or settings.torch_channel or settings.torch_index_url):
        settings = replace(settings, torch_backend="pypi")
    with open_run(settings, progress) as (session, sources, target):
        if not (target.gpu and target.gpu.architectures):
            raise InputError("name a provider to compare with, or some GPUs, as in --gpu-arch V100,A100,H100")
        driver, columns = target.gpu.driver, target.gpu.architectures
        target = replace(backend_choices(session, sources, target)[0], is_auto=False)
        repository = open_repository(session, sources, target)
        rows = Pairing(repository, target).releases(project, latest)
        linkers = [Linker(repository, replace(target, gpu=Gpu(driver, (name,)))) for name in columns]
        table = tuple(tuple(_gpu_cell(linker, file) for linker in linkers) for file in rows)
    title = f"{target.interpreter}, with {Gpu(driver)}" if driver else str(target.interpreter)
    return Matrix(rows[0].name, GPU_COLUMNS, title, tuple(file.release for file in rows), columns, table)


def _gpu_cell(linker: Linker, file: PackageFile) -> Cell:
    faults = linker.on_gpu(file)
    if not (faults or linker.has_kernels(file)):
        return Cell("unknown", True, cell_reasons((), [Rejection.NO_KERNELS()], file))
    state: State = "fails" if linker.gpu_faults(file) else "doubtful" if faults else "links"
    return Cell(state, True, cell_reasons(faults, (), file))
