"""`abisolve explain`: why an import or a GPU's kernel fails, from the text of its error."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from abisolve.data.project_names import NUMPY
from abisolve.environment.install.environment_lock import finish_installs
from abisolve.environment.inventory import Inventory
from abisolve.files.inputs.import_errors import Clues, read_clues
from abisolve.files.inputs.tracebacks import Frame, read_traceback
from abisolve.files.lockfile.header import read_headers
from abisolve.index.sources import Sources
from abisolve.link.names.unmet import needs_of
from abisolve.managers import is_project_lock
from abisolve.model.faults import Assessment, Fault, LinkReport, SystemRequirement
from abisolve.model.filenames import CONDA_PREFIX, normal_name, system_of_tag
from abisolve.model.lock import Header
from abisolve.model.object_names import basename, library_name, module_path
from abisolve.model.query_results import Diagnosis, SymbolProvider
from abisolve.model.remarks import Cause
from abisolve.model.request import CheckRequest, Settings
from abisolve.model.results import ProgressCallback
from abisolve.model.target import Gpu, Target
from abisolve.operations.mending import Mender, code_of
from abisolve.operations.opening import open_run, open_targets
from abisolve.operations.which import which
from abisolve.packages.repository import open_repository
from abisolve.packages.session import Session
from abisolve.reporting import diagnoses
from abisolve.reporting.demangling import demangled, unversioned
from abisolve.reporting.fix_messages import fix_command
from abisolve.solve.checking.failed_call import FailedCall
from abisolve.solve.checking.installed_environment import InstalledEnvironment
from abisolve.solve.checking.missing_names import NameFinder
from abisolve.solve.checking.pinned_files import assess_pinned, find_pinned, read_subject
from abisolve.solve.on_top.repair import with_uv_indexes
from abisolve.targets import interpreter
from abisolve.targets.error_environment import ErrorEnvironment
from abisolve.targets.gpu_detection import detected
from abisolve.targets.project_python import within_project
from abisolve.targets.target_lists import TargetSettings, inherit

_NO_FAULTS = Assessment(LinkReport(), {})
_USUAL_PLATFORMS = {"linux": "linux", "musl": "musllinux_1_2_x86_64", "macos": "macos", "windows": "windows"}


def explain(
    text: str, environment: ErrorEnvironment, settings: Settings, progress: ProgressCallback | None = None
) -> Diagnosis:
    """Find the fault in an installed environment that an error's `plain_text` speaks of, and a repair for it."""
    clues = read_clues(text)
    with open_run(replace(settings, python=environment.program), progress) as (session, sources, target):
        python = environment.seen_by(target.interpreter)
        target = replace(target, interpreter=python)
        if clues.system not in (None, python.platform.wheel_system):
            # Whatever faults this environment has, they are not that error's.
            found = _diagnosis(clues, _NO_FAULTS, [], target, python.prefix, sources.settings)
            return replace(found, advice=found.advice or diagnoses.other_system_advice(str(clues.system)))
        finish_installs(python.prefix, python.sites)
        call = FailedCall(read_traceback(text), clues.paths, Inventory(python, session.disk))
        target = replace(_with_gpu_of_error(target, clues, detected), code=code_of(call))
        assessment, faults = _faults_in(session, sources, target, call, clues)
        has_conda = any(package.is_conda for package in call.inventory.packages.values())
        found = _diagnosis(clues, assessment, faults, target, python.prefix, sources.settings, has_conda=has_conda)
        if found.advice:
            return found
        mender = Mender(session, sources, target, call)
        # One import often fails in several ways, and a repair must mend them all.
        failing = {fault.package for fault in faults}
        related = [fault for fault in assessment.errors if fault.package in failing]
        if faults and (command := mender.for_faults(list(dict.fromkeys([*faults, *related])))):
            return replace(found, repair=command)
        return _by_python_name(found, mender, clues)


def _faults_in(
    session: Session, sources: Sources, target: Target, call: FailedCall, clues: Clues
) -> tuple[Assessment, list[Fault]]:
    """The verdict on the packages that an error names, and the faults that it speaks of.

    The whole environment is judged only for a loader's error that those do not explain.
    """
    inventory, has_frames = call.inventory, bool(call.traceback.frames)
    parts = []
    if call.imported or (clues.is_native and call.files):
        # An extension need not declare the framework that it links against.
        native = (inventory.packages[name] for name in call.packages if clues.is_native)
        used = (owner.name for one in native for top in needs_of(one).mentioned for owner in call.owners(top))
        parts.append(inventory.only(set(call.with_dependencies([*call.packages, *used]))))
    elif not (has_frames or clues.is_native):
        named = list({owner: None for word in clues.tops for owner in call.owners(word)})
        parts.append(inventory.only(set(call.with_dependencies(call.touched_by(named, ())))))
    if clues.is_native and (call.files or not clues.paths):
        parts.append(inventory)
    assessment, faults = _NO_FAULTS, []
    for part in parts:
        assessment = InstalledEnvironment(session, target, part=part).assess(sources)
        faults = _matching_faults(assessment, clues, call.traceback.frames)
        if faults or _matching_system_needs(assessment, clues):
            break
    return assessment, faults


def _by_python_name(found: Diagnosis, mender: Mender, clues: Clues) -> Diagnosis:
    """The diagnosis of an error for which the analysis has no repair: by the name that it misses, or else a trial."""
    session, sources, target, call = mender
    elsewhere = next((place for place in clues.prefixes if Path(place) != Path(target.interpreter.prefix)), None)
    if elsewhere and not call.files:
        return replace(found, advice=diagnoses.elsewhere_advice(elsewhere))
    of_wheels, sources = call.inventory.as_from_wheels(), with_uv_indexes(session, sources, target)[0]
    repository = open_repository(session, sources, target, installed=of_wheels.packages.values())
    finder = NameFinder(FailedCall(call.traceback, clues.paths, of_wheels), repository)
    if missing := None if clues.is_native else finder.find():
        # A trial takes no versions in which the analysis finds a fault, and those have been searched.
        is_final = missing.is_final or bool(found.causes)
        found = replace(found, causes=found.causes or (diagnoses.name_cause(missing),))
        if command := mender.for_name(missing):
            return replace(found, repair=command)
        if missing.bound:
            return replace(
                found, repair=mender.from_source(missing.bound), advice=diagnoses.source_advice(missing.bound)
            )
        if not is_final and call.imported and (command := mender.trial()):
            return replace(found, repair=command, advice=diagnoses.TRIAL)
        return replace(found, advice=diagnoses.name_advice(missing))
    if found.causes:
        return replace(found, advice=diagnoses.NO_REPAIR)
    if command := mender.trial():
        return replace(found, repair=command, advice=diagnoses.trial_advice(call))
    return replace(found, advice=diagnoses.no_code_advice(mender.trial_of("CODE") if call.packages else None))


def explain_lock(text: str, lock: Path, settings: Settings, progress: ProgressCallback | None = None) -> Diagnosis:
    """Find the fault that an error's text speaks of among the files of a lock, which may be for any system."""
    clues, request = read_clues(text), CheckRequest(lock=lock, settings=settings)
    subject = read_subject(request)
    wanted = _target_of_error(within_project(settings, [lock]), read_headers(subject, lock), clues, lock)
    with open_targets([wanted], progress) as (session, runs):
        judged = []
        for pinned in find_pinned(request, subject, session, *runs[0])[0]:
            pinned = pinned._replace(target=_with_gpu_of_error(pinned.target, clues, Gpu))
            judged.append((pinned, assess_pinned(pinned)))
    # A lock may hold several environments, and the error can be from any of them.
    pinned, assessment = max(judged, key=lambda pair: bool(_matching_faults(pair[1], clues)))
    target, has_conda = pinned.target, bool(pinned.stored.conda)
    faults, place = _matching_faults(assessment, clues), f"{lock}, for {target.interpreter}"
    found = _diagnosis(clues, assessment, faults, target, place, settings, has_conda=has_conda)
    if faults and is_project_lock(lock):
        for_target = replace(wanted.settings, python_version=target.markers["python_version"])
        return replace(found, repair=fix_command(os.fspath(lock), for_target))
    return replace(found, advice=found.advice or diagnoses.lock_advice(faults, assessment, target))


def _target_of_error(settings: Settings, headers: Sequence[Header], clues: Clues, lock: Path) -> TargetSettings:
    """The target on which the error happened: as the options say, else as the error and the lock's header do."""
    possible = [header for header in headers if clues.system in (None, system_of_tag(header.platform))]
    header = max(possible, key=lambda header: header.python_version == clues.python_version, default=None)
    if not (settings.python or settings.host):
        is_elsewhere = clues.system not in (None, interpreter.running().platform.wheel_system)
        usual = _USUAL_PLATFORMS[clues.system] if clues.system and is_elsewhere and not header else None
        version = settings.python_version or clues.python_version
        settings = replace(settings, platform=settings.platform or usual, python_version=version)
    return inherit(settings, header, lock, is_rewritten=False)


def _with_gpu_of_error(target: Target, clues: Clues, default_gpu: Callable[[], Gpu]) -> Target:
    """The target with the GPU of a run-time error: as the error says, else as the options or the machine do."""
    if clues.gpu is None:
        return target
    known = target.gpu or default_gpu()
    if clues.gpu.architectures:
        known = Gpu(known.driver, clues.gpu.architectures)
    return replace(target, gpu=known._replace(driver=clues.gpu.driver or known.driver))


def _diagnosis(
    clues: Clues,
    assessment: Assessment,
    faults: Sequence[Fault],
    target: Target,
    place: str,
    settings: Settings,
    *,
    has_conda: bool = False,
) -> Diagnosis:
    """What is missing, who has it and why it fails, with the advice that follows from the causes alone."""
    faults = [
        fault._replace(examples=tuple(symbol for symbol in fault.symbols if unversioned(symbol) == clues.symbol))
        for fault in faults
    ]
    # This note tells how a lock can do without the module, and the user has just imported it.
    faults = [
        fault._replace(note=None) if fault.note and fault.note.kind is Cause.UNGUARDED else fault for fault in faults
    ]
    needs = [] if faults else _matching_system_needs(assessment, clues)
    causes = diagnoses.causes(faults, needs, assessment)
    advice = diagnoses.cause_advice(clues, faults, needs, assessment, target.gpu or Gpu())
    missing = clues.symbol or clues.library or clues.version
    # The same name under another version node is another symbol, whether the error or only the files give the node.
    wanted = clues.node or next((symbol.partition("@")[2] for fault in faults for symbol in fault.examples), "")
    providers: list[SymbolProvider] = []
    if missing and not clues.version:
        found = which(missing, (), settings, clues.system or target.interpreter.platform.wheel_system)
        providers = [item for item in found if has_conda or not item.project.startswith(CONDA_PREFIX)]
        providers = [item for item in providers if _has_node(item.name, wanted)]
    readable = demangled(clues.symbol) if clues.symbol else None
    return Diagnosis(missing, readable, tuple(providers), place, tuple(causes), None, advice)


def _has_node(export: str, node: str) -> bool:
    """Whether an export would do for a symbol of some version node. One with no node serves any."""
    return not node or export == unversioned(export) or export.rpartition("@")[2] == node.lstrip("@")


def _matching_faults(assessment: Assessment, clues: Clues, frames: Sequence[Frame] = ()) -> list[Fault]:
    """The faults that the error names or, if it names nothing missing, those of the packages in its text."""
    faults = [*assessment.errors, *assessment.lost]
    if clues.gpu:
        faults = [fault for fault in (*faults, *assessment.report.warnings) if fault.basis == "gpu"]
        return [fault for fault in faults if normal_name(fault.package) in map(normal_name, clues.tops)] or faults
    faults = [fault for fault in faults if fault.basis != "gpu"]
    named = [fault for fault in faults if _is_named(fault, clues)]
    if named or clues.symbol or clues.library or clues.version:
        return named
    faults = [fault for fault in faults if _is_in_traceback(fault, clues)]
    if not frames or clues.is_native:
        return faults
    # A package may have a fault in a file that had no part in this error.
    paths = {frame.in_site or frame.path for frame in frames}

    def took_part(fault: Fault) -> bool:
        if fault.is_native:
            return fault in assessment.errors or basename(module_path(fault.root)) in clues.tops
        return any(f"/{path}".endswith(f"/{fault.failing_object}") for path in paths)

    return list(filter(took_part, faults))


def _is_named(fault: Fault, clues: Clues) -> bool:
    if not fault.is_native:
        return False  # these clues are a loader's
    objects = {library_name(fault.root), library_name(fault.failing_object)}
    # Many packages have a module `_C`, so a traceback must also lead to this one.
    is_module = basename(module_path(fault.root)) == clues.module
    return (
        any(unversioned(symbol) == clues.symbol for symbol in fault.symbols)
        or library_name(clues.library or "") in map(library_name, fault.libraries)
        or any(node == clues.version for node, _ in fault.versions)
        or (clues.is_array_api and NUMPY in fault.providers)
        or not objects.isdisjoint(map(library_name, clues.paths))
        or (is_module and (not clues.paths or _is_in_traceback(fault, clues)))
    )


def _is_in_traceback(fault: Fault, clues: Clues) -> bool:
    if not fault.is_native:
        return any(clues.tops.issuperset(name.split(".")) for name in (*fault.symbols, *fault.libraries))
    return module_path(fault.root).partition("/")[0] in clues.tops


def _matching_system_needs(assessment: Assessment, clues: Clues) -> list[SystemRequirement]:
    """The system's libraries that may be lacking: the one in the error or, on Windows, any that its packages need."""
    needs = assessment.to_install()
    if clues.library:
        return [need for need in needs if library_name(need.soname) == library_name(clues.library)]
    if clues.system != "windows" or clues.is_array_api or clues.is_other_machine:
        return []
    names = set(map(normal_name, clues.tops))
    # A project need not be named after its module, so with no sign of any, each may be the one.
    return [need for need in needs if need.package in names] or (needs if names.isdisjoint(assessment.versions) else [])
