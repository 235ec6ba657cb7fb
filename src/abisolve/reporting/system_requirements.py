"""System requirements in words, with the commands that install them."""

import re
import shlex
from collections.abc import Iterable, Iterator

from abisolve.data.system_packages import (
    DEBIAN,
    DEBIANS_FFMPEG,
    GPU_DRIVER,
    ffmpeg_version,
    name_for,
    package_with,
    product_with,
)
from abisolve.model.faults import Assessment, SystemRequirement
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
    HostKind.POLICY: "system requirements that most machines meet",
}
_COMMANDS = {"apt": "apt-get install -y", "dnf": "dnf install -y", "apk": "apk add", "brew": "brew install"}
_DRIVER_LINE = re.compile(rf"\n +(a GPU needs {GPU_DRIVER} .*)")
_LIBRARIES_SHOWN = 3  # the lock's notes and the JSON have them all


def system_lines(assessment: Assessment) -> Iterator[str]:
    """What is left to the system, and how to get what it may lack."""
    system = assessment.system
    # A slim image lacks even what the policy of its platform assumes.
    is_slim = system.kind is HostKind.POLICY and system.name == "linux"
    needs = [need for need in assessment.report.system if product_with(need.soname) != GPU_DRIVER]
    if lacking := by_users(need for need in needs if is_slim or not need.present):
        parts = (f"{some(names, _LIBRARIES_SHOWN)} (for {some(users)})" for users, names in lacking.items())
        yield f"{_LACKING[system.kind]}: {'; '.join(parts)}"
    if present := library_names(need for need in needs if need.present and not is_slim):
        yield f"{_PRESENT[system.kind]}: {some(present, _LIBRARIES_SHOWN)}"
    yield from install_advice(assessment)


def with_driver_once(summary: str) -> str:
    """A summary for several targets, with the line on a GPU's driver at its end, and not under each target."""
    lines = _DRIVER_LINE.findall(summary)
    return f"{_DRIVER_LINE.sub('', summary)}\n  {max(lines, key=len)}" if len(lines) > 1 else summary


def by_users(needs: Iterable[SystemRequirement]) -> dict[tuple[str, ...], list[str]]:
    """The names of some libraries, by the packages that need them. Those that the host lacks come first."""
    ordered = sorted(needs, key=lambda need: (need.present, need.soname, need.package))
    users = grouped(dict.fromkeys((_shown(need), need.package) for need in ordered))
    return grouped((tuple(packages), name) for name, packages in users.items())


def library_names(needs: Iterable[SystemRequirement]) -> list[str]:
    """The names of some libraries, each once."""
    return sorted(set(map(_shown, needs)))


def install_commands(assessment: Assessment) -> dict[str, str]:
    """By each package manager that the target may have, the command that installs what the target may lack."""
    sonames = sorted({need.soname for need in assessment.to_install()})
    commands = {}
    for manager in assessment.system.package_managers:
        if names := dict.fromkeys(filter(None, (name_for(manager, soname) for soname in sonames))):
            commands[manager] = f"{_COMMANDS[manager]} {shlex.join(names)}"
    return commands


def install_advice(assessment: Assessment) -> Iterator[str]:
    """A line for each of those commands, and for the libraries that they leave out."""
    needs, has_apt = assessment.to_install(), "apt" in assessment.system.package_managers
    for manager, command in install_commands(assessment).items():
        yield f"to install with {manager}: {command}"
    fixed = {(ffmpeg_version(need.soname), need.package) for need in needs if not need.has_alternatives}
    for version, users in grouped(sorted(pair for pair in fixed if pair[0])).items():
        if not (has_apt and version == DEBIANS_FFMPEG):
            debians = f", and {DEBIAN} has {DEBIANS_FFMPEG}" if has_apt else ""
            yield f"only FFmpeg {version} will do for {some(users)}{debians}"
    unpackaged = (need for need in needs if not (package_with(need.soname) or ffmpeg_version(need.soname)))
    for product, same in grouped((product_with(need.soname), need) for need in unpackaged).items():
        names = library_names(same)
        if product == GPU_DRIVER:
            yield f"a GPU needs {product} ({listed(names)}, for {some(sorted({need.package for need in same}))})"
        elif product:
            yield f"for {some(names, _LIBRARIES_SHOWN) if len(names) > 2 else listed(names)}, install {product}"
        elif has_apt:
            yield f"no apt package is known for {listed(names)}; `apt-file search` looks for one"


def _shown(need: SystemRequirement) -> str:
    """A library's name in a message. FFmpeg has seven libraries, which come together."""
    if version := ffmpeg_version(need.soname):
        return "FFmpeg" if need.has_alternatives else f"FFmpeg {version}"
    return need.soname.removeprefix("@rpath/")
