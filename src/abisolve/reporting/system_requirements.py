"""System requirements in words, with the commands that install them."""

import shlex
from collections.abc import Iterable, Iterator

from abisolve.data.system_packages import formula_with, package_with, product_with
from abisolve.model.faults import Assessment
from abisolve.model.target import HostKind
from abisolve.util.grouping import grouped
from abisolve.util.words import listed, some

_LACKING = {
    HostKind.THIS_MACHINE: "system requirement, not found on the host",
    HostKind.PROFILE: "system requirement, not in the host profile",
    HostKind.POLICY: "system requirement",
}
_PRESENT = {
    HostKind.THIS_MACHINE: "system requirements that the host meets",
    HostKind.PROFILE: "system requirements that the host profile meets",
    HostKind.POLICY: "system requirements that {promise}",
}
_PROMISES = {
    "apt": "manylinux assumes, and that a slim image lacks",
    "apk": "musllinux assumes",
}
_COMMANDS = {"apt": "apt-get install -y", "dnf": "dnf install -y", "apk": "apk add", "brew": "brew install"}


def system_lines(assessment: Assessment) -> Iterator[str]:
    """Every library that is left to the system, and how to get those that it may lack."""
    kind = assessment.system.kind
    lacking = assessment.system_requirements(present=False)
    for users, sonames in grouped((tuple(names), soname) for soname, names in lacking.items()).items():
        yield f"{_LACKING[kind]}: {', '.join(_shown(sonames))} (for {some(users)})"
    if present := assessment.system_requirements(present=True):
        managers = assessment.system.package_managers
        promise = next((_PROMISES[name] for name in managers if name in _PROMISES), "most machines meet")
        yield f"{_PRESENT[kind].format(promise=promise)}: {', '.join(_shown(present))}"
    yield from install_advice(assessment)


def install_commands(assessment: Assessment) -> dict[str, str]:
    """By each package manager that the target may have, the command that installs what the target may lack."""
    sonames = sorted({need.soname for need in assessment.to_install() if not product_with(need.soname)})
    commands = {}
    for manager in assessment.system.package_managers:
        if names := dict.fromkeys(filter(None, (_name_for(manager, soname) for soname in sonames))):
            commands[manager] = f"{_COMMANDS[manager]} {shlex.join(names)}"
    return commands


def install_advice(assessment: Assessment) -> Iterator[str]:
    """A line for each of those commands, and for the libraries that they leave out."""
    for manager, command in install_commands(assessment).items():
        yield f"to install with {manager}: {command}"
    unpackaged = sorted({need.soname for need in assessment.to_install() if not package_with(need.soname)})
    for product, sonames in grouped((product_with(soname), soname) for soname in unpackaged).items():
        if product:
            yield f"for {listed(_shown(sonames))}, install {product}"
        elif "apt" in assessment.system.package_managers:
            yield f"no apt package is known for {listed(sonames)}; `apt-file search` looks for one"


def _shown(sonames: Iterable[str]) -> list[str]:
    return [soname.removeprefix("@rpath/") for soname in sonames]


def _name_for(manager: str, soname: str) -> str | None:
    """What a package manager is to be asked for. dnf and apk also know a package by the sonames that it provides."""
    if manager == "apk":
        return f"so:{soname}"
    if manager == "brew":
        return formula_with(soname)
    apt, dnf = package_with(soname) or (None, f"{soname}()(64bit)")
    return dnf if manager == "dnf" else apt
