"""Hosts, which supply a target's system libraries: this machine, a saved profile, or what a platform promises."""

import os
import sys
from collections.abc import Callable, Collection

from abisolve.model.package import Host
from abisolve.model.rules import Rules
from abisolve.model.target import Interpreter
from abisolve.targets.hosts.desktop import DesktopHost
from abisolve.targets.hosts.symbol_tables import musl_policy_host, policy_host
from abisolve.targets.hosts.this_machine import DiskObjects, MachineHost, MuslMachineHost

_THIS_SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")


def promised_host(interpreter: Interpreter, rules: Rules, *, any_newer: bool = False) -> Host | None:
    """A host with only the libraries that every system of a platform has. None if its machine has no tables."""
    if interpreter.platform.system != "linux":
        return DesktopHost(interpreter, rules)
    return policy_host(interpreter, any_newer) if interpreter.platform.glibc else musl_policy_host(interpreter)


def machine_host(
    interpreter: Interpreter,
    disk: DiskObjects,
    rules: Rules,
    *,
    is_ignored: Callable[[str], bool] | None = None,
    site_packages: str | None = None,
    hidden: Collection[str] = (),
) -> Host | None:
    """This machine as the host of an interpreter. One that cannot run here gets its platform's `promised_host`.

    The `hidden` paths count as absent, and on Linux so do the libraries whose names `is_ignored` accepts.
    """
    system = interpreter.platform.system
    # An environment that was only read, such as Alpine's on Debian, runs on another machine.
    is_here = system == _THIS_SYSTEM and bool(interpreter.executable or not interpreter.sites)
    if system != "linux":
        # Only an installed environment has `site_packages`. A lock is judged in a new one, which is not conda's.
        is_conda = site_packages is not None and os.path.isdir(os.path.join(interpreter.prefix, "conda-meta"))
        return DesktopHost(interpreter, rules, disk if is_here else None, site_packages, is_conda, hidden)
    if not is_here:
        return promised_host(interpreter, rules, any_newer=True)
    kind = MachineHost if interpreter.platform.glibc else MuslMachineHost
    return kind(interpreter, disk, is_ignored, site_packages, hidden)
