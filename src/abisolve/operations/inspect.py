"""`abisolve inspect`: the facts of one wheel."""

import os
from dataclasses import replace

from abisolve.data.gpu_support import lowest_driver
from abisolve.facts.extract.kernels import ArchitectureList, Kernels, KernelSample, may_have_kernels, with_a_list
from abisolve.files.inputs.applicable_lines import exact_versions
from abisolve.files.inputs.requirements import parse_line
from abisolve.index.sources import Sources
from abisolve.link.analysis.gpu.device_code import oldest_cuda
from abisolve.model.accelerators import in_order
from abisolve.model.errors import InputError, NoSolutionError
from abisolve.model.facts import ObjectFacts, Unreadable
from abisolve.model.filenames import normal_name
from abisolve.model.package import Package
from abisolve.model.package_file import PackageFile
from abisolve.model.request import InspectRequest
from abisolve.model.results import Inspection, ObjectTables, ProgressCallback
from abisolve.model.target import Target
from abisolve.model.urls import local_path
from abisolve.operations.opening import open_run
from abisolve.packages.repository import backend_choices, open_repository, package_of
from abisolve.packages.session import Session
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.reporting.wordings import worded


@refusals_as_errors()
def inspect(request: InspectRequest, progress: ProgressCallback | None = None) -> Inspection:
    """The dynamic tables of each shared object in one wheel."""
    with open_run(request.settings, progress) as (session, sources, target):
        file = find_wheel(os.fspath(request.wheel), session, sources, target)
        wheel = package_of(session, file)
        wheel.prefetch(wheel.listing.objects)
        machine = target.interpreter.platform.architecture
        listed = in_order(name for path in with_a_list(wheel) for name in wheel.fact(ArchitectureList, path).names)
        # To read all of an object's kernels is to download it. With a framework's list, none are read.
        kind = Kernels if local_path(file.url) else None if listed else KernelSample
        tables = (_tables(path, wheel.object(path), machine) for path in wheel.listing.objects)
        objects = tuple(_with_kernels(table, wheel, kind) for table in tables)
    return Inspection(
        distribution=file.name, version=str(file.version), filename=file.filename, objects=objects, architectures=listed
    )


def _with_kernels(tables: ObjectTables, wheel: Package, kind: type[Kernels] | None) -> ObjectTables:
    """An object's tables, with the GPUs and the driver that it is for. `kind` says how much of its kernels to read."""
    kernels = Kernels(is_whole=not may_have_kernels(wheel.object(tables.path)))
    if kind and not kernels.is_whole:
        kernels = wheel.fact(kind, tables.path)
    cuda = oldest_cuda(wheel, tables.path, kernels)
    return replace(
        tables,
        architectures=in_order(kernels.architectures),
        may_have_more_architectures=not kernels.is_whole,
        lowest_driver=".".join(map(str, lowest_driver(cuda))) if cuda and cuda[0] else None,
    )


def _tables(path: str, whole: ObjectFacts, machine: str) -> ObjectTables:
    """The tables of an object. Those of a universal file are its slice's for this machine, or else its first's."""
    if isinstance(whole, Unreadable):
        return ObjectTables(path=path, error=whole.reason)
    facts = whole.for_machine(machine)
    return ObjectTables(
        path=path,
        soname=facts.soname,
        needed=facts.needed,
        exports=tuple(facts.exports),
        imports=tuple(facts.imports),
        machine=facts.machine,
        rpath=facts.rpath,
        runpath=facts.runpath or (),
        format=facts.format,
        other_machines=tuple(other.machine for other in (whole, *whole.other_slices) if other is not facts),
        minimum_os=facts.minimum_os or None,
        weak_needed=facts.weak_needed,
        reexported=facts.reexported,
        delayed=facts.delayed,
    )


def find_wheel(text: str, session: Session, sources: Sources, target: Target) -> PackageFile:
    """The wheel at a path or a URL, or the best one that a requirement admits for the target."""
    line = parse_line(text, "the wheel to inspect")
    url, specifier = line.requirement.url, line.requirement.specifier
    if url:
        if not url.partition("#")[0].partition("?")[0].endswith(".whl"):
            raise InputError(f"{line.written} is not a wheel")
        return open_repository(session, sources, target.with_backend(None)).direct(None, url)
    repository = open_repository(session, sources, backend_choices(session, sources, target)[0], exact_versions([line]))
    files = [file for release in repository.matching_releases(line.requirement) for file in release]
    wheels = sorted((file for file in files if file.is_wheel), key=lambda file: file.yanked is not None)
    if not wheels:
        if files:
            cause = f"{files[0]} has only an sdist for this target"
        else:
            cause = worded(repository.why_none(normal_name(line.requirement.name), specifier))
        raise NoSolutionError(f"cannot inspect {line.requirement}: {cause}")
    return wheels[0]
