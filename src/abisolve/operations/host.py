"""`abisolve host`: save this machine as a host profile."""

from abisolve.model.errors import InputError
from abisolve.model.request import Settings
from abisolve.operations.opening import open_run
from abisolve.reporting.wordings import worded
from abisolve.targets.gpu_detection import detected
from abisolve.targets.hosts import profile
from abisolve.targets.hosts.this_machine import MachineHost


def describe_host(settings: Settings) -> str:
    """This machine's host profile, as JSON text."""
    with open_run(settings) as (session, _, target):
        if target.unchecked:
            raise InputError(f"this machine cannot be saved as a host: {worded(target.unchecked)}")
        python = target.interpreter
        if python.platform.glibc is None:
            cause = f"a host profile describes a Linux with glibc, and this is {python}"
            raise InputError(f"{cause}; to lock for it from another machine, give --platform {python.platform}")
        if python.executable is None and python.sites:
            raise InputError(f"{settings.python} is {python}, which cannot be run here; save the host where it runs")
        host = MachineHost(target.interpreter, session.disk)
        return profile.dump(target.interpreter, host, target.rules, detected())
