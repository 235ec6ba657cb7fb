"""The words of `explain` and `check --against`."""

import os
from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abisolve.files.inputs.import_errors import Clues
from abisolve.model.faults import Assessment, Fault, LinkReport, SystemRequirement, most_telling
from abisolve.model.package import name_and_version
from abisolve.model.package_file import PackageFile
from abisolve.model.query_results import Diagnosis
from abisolve.model.target import Gpu, HostKind, Target
from abisolve.reporting.command_output import SYSTEM_NAMES, releases_text
from abisolve.reporting.fault_messages import fault_details
from abisolve.reporting.system_requirements import install_advice, install_commands
from abisolve.reporting.wordings import gpu_options
from abisolve.solve.checking.failed_call import FailedCall
from abisolve.solve.checking.missing_names import MissingName
from abisolve.util.grouping import unique
from abisolve.util.words import command_line, listed, some

TRIAL = "a trial runs the code in a copy of the environment, moves versions until it works, and installs those"
NO_REPAIR = "no install was found that does\n  `abisolve lock` on your requirements says what is in the way"


def against_lines(
    wheel: PackageFile,
    tried: Sequence[PackageFile],
    linking: Sequence[PackageFile],
    admitted: Sequence[PackageFile],
    declared: SpecifierSet,
    is_tied: bool,
    is_native: bool,
) -> Iterator[str]:
    """Which releases of a provider a wheel links against, and which failing ones its metadata admits.

    `is_tied` says that it uses a C++ interface whose layout changes from one series to the next.
    """
    name, works = tried[0].name, "links against" if is_native else "imports with"
    if not linking:
        yield f"{wheel} {works} none of the {len(tried)} releases of {name} that were tried"
        return
    yield f"{wheel} {works} {name} {some([file.release for file in linking][::-1])}"
    if admitted:
        yield f"it declares {name}{declared}, which admits {some([file.release for file in admitted][::-1], 3)}"
    series = list(dict.fromkeys(".".join(map(str, file.version.release[:2])) for file in linking))
    if is_tied and len(series) > 1:
        choices = listed(series, "or")
        yield f"it uses {name}'s C++ interface, so narrow the range to the one of {choices} that it was built with"


def causes(faults: Sequence[Fault], needs: Sequence[SystemRequirement], assessment: Assessment) -> Iterator[str]:
    """Why an import fails: the faults that its error speaks of, and the system's libraries that are lacking."""
    versions = assessment.versions
    for fault in most_telling(faults, 3):
        yield f"{fault.package} {versions[fault.package]}: " + "\n".join(fault_details(fault, versions))
    for soname in dict.fromkeys(need.soname for need in needs):
        if assessment.system.kind is HostKind.THIS_MACHINE:
            yield f"{soname} is a library of the system, and this machine does not have it"
        else:
            users = some(sorted({need.package for need in needs if need.soname == soname}))
            yield f"{soname}, for {users}, is a library of the system, and that machine may lack it or have an old one"


def cause_advice(
    clues: Clues, faults: Sequence[Fault], needs: Sequence[SystemRequirement], assessment: Assessment, gpu: Gpu
) -> str | None:
    """What to do about the causes that no other release of a package mends, or that only the error itself shows."""
    if faults:
        return next((f"take {fault.shadow} out of LD_LIBRARY_PATH" for fault in faults if fault.shadow), None)
    if clues.gpu and not (gpu.architectures and (gpu.driver or not gpu.architectures_for("cuda"))):
        return "the error is about a GPU: name it with --gpu-arch and --cuda-driver, as nvidia-smi shows them"
    if clues.gpu:
        return (
            f"each package has kernels that run on {gpu}; the one that failed may be compiled at run time, "
            "or be for some GPUs only, which `abisolve inspect` on its wheel shows"
        )
    if clues.built_for:
        return (
            f"a file was built for macOS {clues.built_for}, which is newer than that machine's: update macOS, "
            "or take an older release of its package"
        )
    if clues.is_other_machine:
        return (
            "a file is for another processor than the Python that loads it: install its package again with that "
            "Python's own pip, and with --force-reinstall --no-cache-dir"
        )
    if needs:
        lacking = assessment._replace(report=LinkReport(system=tuple(needs)))
        if assessment.system.kind is HostKind.THIS_MACHINE and (commands := install_commands(lacking)):
            return next(iter(commands.values()))
        return "; ".join(install_advice(lacking)) or "install it with the system's package manager"
    return None


def other_system_advice(system: str) -> str:
    """What to do with an error from another system than that of the environment."""
    return (
        f"the error comes from {SYSTEM_NAMES[system]}: explain it there, or add --lock FILE, "
        "with that machine's lock or the output of its `pip freeze`"
    )


def elsewhere_advice(prefix: str) -> str:
    """What to do with an error whose paths lie in another environment than the one that was looked at."""
    advice = f"the error comes from another environment: add --python {command_line([prefix])}"
    if os.path.isdir(prefix):
        return advice
    return f"{advice} on its own machine, or here add --lock FILE, with its lock or the output of its `pip freeze`"


def name_cause(missing: MissingName) -> str:
    """Who needs a Python name, and who lacks it."""
    name, provider = missing.name, missing.provider and name_and_version(missing.provider)
    user = f"{name_and_version(missing.user[0])}: {missing.user[1]}" if missing.user else "your code"
    if missing.hidden_by:
        return f"your file {missing.hidden_by} hides the module {name} of {provider or 'the standard library'}"
    if missing.is_unimported:
        return f"your code uses {name}, which {provider} has as a module of its own"
    if missing.dropped_in:
        return f"{user} needs {name}, which Python 3.{missing.dropped_in} dropped"
    if provider:
        return f"{user} needs {name}, which {provider} lacks"
    return f"{user} needs {name}, which no installed package has"


def name_advice(missing: MissingName) -> str:
    """What to do about a missing name that no install was found to mend."""
    if missing.hidden_by:
        return f"rename {command_line([missing.hidden_by])}"
    if missing.is_unimported:
        return f"import {missing.name} in your code, before you use it"
    if missing.dropped_in:
        return f"use Python 3.{missing.dropped_in - 1}, the last that has it" + ", or change your code" * (
            not missing.user
        )
    if missing.namesake:
        doubt = f"the project {missing.namesake} has such a module, but anyone can publish under a module's name"
        return f"install the project that you mean\n  {doubt}"
    if missing.provider:
        return f"check the name: no other release of {missing.provider.name} that was read shows it"
    return "install the project that has it, or put its folder on PYTHONPATH"


def source_advice(bound: str) -> str:
    """What to expect of a command for which no set of wheels was found."""
    return (
        f"it takes {bound}, and no such wheel was found that fits this Python and these packages\n"
        "the command builds one, or says what is in the way; an older Python may have a wheel"
    )


def trial_advice(call: FailedCall) -> str:
    """What is known of a failure whose cause the files do not show, and what the trial does."""
    names = unique(name_and_version(package) for package, _ in call.files)
    where = f"{names[0]} fails in {names[-1]}" if len(names) > 1 else f"{names[0] if names else 'the code'} fails"
    return f"{where}, and the files do not show why\n{TRIAL}"


def no_code_advice(trial: str | None) -> str:
    """What to do with an error that names no package, or whose failing line is not known."""
    if trial:
        return f"a trial can find versions that work, with the failing line in the place of CODE:\n  {trial}"
    return "the error names no package that is installed there; if it is from another environment, add --python"


def diagnosis_lines(found: Diagnosis) -> Iterator[str]:
    """What an import misses, who has it, why it fails, and what mends it."""
    if found.missing:
        yield f"missing: {found.demangled or found.missing}"
    yield from (f"  it is in {releases_text(item)}" for item in found.providers)
    yield from found.causes
    if found.repair:
        yield from filter(None, [found.advice, f"to mend it: {found.repair}"])
    elif found.causes:
        yield from (f"to mend it: {advice}" for advice in [found.advice] if advice)
    else:
        yield from filter(None, [f"no such fault was found in {found.environment}", found.advice])


def lock_advice(faults: Sequence[Fault], assessment: Assessment, target: Target) -> str | None:
    """What to do about a lock in which an error's faults were looked for."""
    options = f"--platform {target.interpreter.platform} --python-version {target.markers['python_version']}"
    if target.gpu and target.gpu.is_known:
        options += f" {gpu_options(target.gpu, target.backend)}"
    if faults:
        return f"lock your requirements again, with `abisolve lock {options}`"
    return f"it has other faults, which `abisolve check {options}` lists" if assessment.errors else None
