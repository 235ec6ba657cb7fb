"""Save this machine as a host profile."""

from __future__ import annotations

from abisolve.errors import InputError
from abisolve.operations.workspace import Workspace
from abisolve.request import Settings
from abisolve.targets import gpu, profile


def describe_host(settings: Settings) -> str:
    with Workspace(settings, None) as workspace:
        if workspace.host is None:
            raise InputError(f"this machine cannot be saved as a host: {workspace.why_unchecked}")
        return profile.dump(workspace.interpreter, workspace.machine(toolkit=True), workspace.rules, gpu.detected())
