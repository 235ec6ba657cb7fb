"""The smallest change that mends an installed environment: the one that installing its failing packages would make."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from abisolve.environment.inventory import Inventory
from abisolve.environment.own_pip import own_pip_runs_on
from abisolve.files.inputs.requirements import RequirementsFile, parse_line
from abisolve.index.sources import Sources
from abisolve.managers.uv.environments import add_uv_sources, names_indexes, uv_settings_of
from abisolve.model.errors import AbisolveError, InputError, Refusal
from abisolve.model.faults import YOUR_CODE, Fault
from abisolve.model.filenames import CONDA_PREFIX
from abisolve.model.installation import InstallPlan, Provenance, RepairPlan
from abisolve.model.request import LockRequest
from abisolve.model.target import Target
from abisolve.packages.repository import Repository, backend_choices, open_repository
from abisolve.packages.session import Session
from abisolve.solve.limits import Limits, Range
from abisolve.solve.linking.linker import Linker
from abisolve.solve.on_top.fewest_changes import KeepingSolver
from abisolve.solve.on_top.installed_torch import targets_beside
from abisolve.solve.request_inputs import Inputs, Keeping, requirements_reader
from abisolve.solve.solver import Solved, or_raise
from abisolve.solve.user_code import with_code_met
from abisolve.targets.environment_folders import command_of
from abisolve.util.grouping import grouped

_NEAREST_RELEASES = 4


def plan_repair(
    session: Session,
    sources: Sources,
    target: Target,
    inventory: Inventory,
    faults: Sequence[Fault],
    ranges: Sequence[Range] = (),
) -> RepairPlan | None:
    """The plan that mends these faults within some ranges, or None.

    Of two changes of one size, it takes the one to the providers.
    """
    packages = {fault.package for fault in faults}
    failing = sorted(name for name in packages - {YOUR_CODE} if not name.startswith(CONDA_PREFIX))
    if not (failing or ranges or YOUR_CODE in packages) or any(fault.shadow for fault in faults):
        return None
    providers = {name for fault in faults for name in fault.involved}.difference(failing)
    # For native code, an index may have the very build that was installed by its path.
    native = {name for fault in faults if fault.is_native for name in fault.involved}
    private = {name for name, package in inventory.packages.items() if package.url} - native
    keeping = Keeping(inventory, flag="", rather_replaced=providers, mended=faults, private=private)
    given = RequirementsFile(requirements=[parse_line(name, "the environment") for name in failing])
    python, plans = command_of(target.interpreter), []
    # The command for another machine's environment is run there, where this program's pip is not.
    has_pip = "pip" in inventory.top_modules or target.interpreter.executable is None
    try:
        sources, has_uv_indexes = with_uv_indexes(session, sources, target)
    except InputError:
        return None
    inputs = Inputs(LockRequest(settings=sources.settings), given, sources, {}, keeping)
    for choice in targets_beside(inventory, sources, target):
        # Where the backend's index cannot be reached, the usual ones may still have an extension that fits.
        with suppress(Refusal, AbisolveError):
            settled = backend_choices(session, sources, choice)[0]
            repository = open_repository(session, sources, settled, installed=inventory.packages.values())
            floors = _floors(repository, settled, inventory, faults)
            limits = Limits(
                [*floors, *ranges], taken=None if native else ()
            )  # no sdist is built, and so run, for a name
            solved = or_raise(with_code_met(KeepingSolver(session, inputs, settled).solve(limits), limits))
            plan = solved.plan
            is_faulty = solved.assessment.errors or any(fault.is_native for fault in solved.solution.report.faults)
            if not (plan and plan.changes) or is_faulty:
                continue
            # What conda, the system or a source folder supplies is not for pip to replace.
            if {Provenance.INDEX, Provenance.DIRECT}.issuperset(plan.lost_builds.values()):
                by_url = _by_url(plan, solved)
                is_beyond_pip = has_uv_indexes or not (has_pip or own_pip_runs_on(target.interpreter.version))
                plans.append(RepairPlan(python, has_pip, plan, by_url, sources.settings, is_beyond_pip))
                if not plan.needing_permission():
                    break
    return min(plans, key=lambda repair: len(repair.install.needing_permission()), default=None)


def with_uv_indexes(session: Session, sources: Sources, target: Target) -> tuple[Sources, bool]:
    """The sources that the environment's installer would use, and whether they are indexes that only uv knows."""
    uv = uv_settings_of(target.interpreter.prefix) if target.interpreter.executable else {}
    reader = requirements_reader(session)
    sources = add_uv_sources(uv, sources, target.markers, reader)
    return sources.with_files(reader.result.options, reader.result.routes), names_indexes(uv)


def _floors(repository: Repository, target: Target, inventory: Inventory, faults: Sequence[Fault]) -> Iterator[Range]:
    """How far each package may go back for its Python names: to the nearest release that does without them, if any.

    To replace less, a solve would go back years, to releases that fail among today's packages in other ways.
    """
    installed, names = inventory.packages, Linker(repository, target).names
    by_package = grouped((fault.package, fault) for fault in faults if fault.providers and not fault.is_native)
    for name, some in by_package.items():
        if name in installed and (file := installed[name].file).source is not None:
            project = repository.project(name)
            earlier = (version for version in project.versions if version < file.version and not version.is_prerelease)
            for other in islice(filter(None, map(project.any_wheel, earlier)), _NEAREST_RELEASES):
                if not any(names.again(fault, other, installed[fault.providers[0]].file) for fault in some):
                    file = other
                    break
            yield Range(name, f">={file.version.public}", "the repair")


def _by_url(plan: InstallPlan, solved: Solved) -> set[str]:
    """The projects for which pip, given a name and a version, would not take the chosen file."""
    return {
        name
        for name, file in plan.files.items()
        if not file.source or name in solved.solution.pure or plan.is_rebuild(name) or solved.target.backend
    }
