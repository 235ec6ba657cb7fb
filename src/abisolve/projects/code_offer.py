"""Find out whether `fix --code` would have more to do than `fix`."""

import os
import shlex
from contextlib import suppress
from dataclasses import replace

from abisolve.files.inputs.user_code import read_user_code
from abisolve.model.errors import AbisolveError
from abisolve.model.faults import YOUR_CODE
from abisolve.model.remarks import Notice, Remark
from abisolve.projects.project import Project
from abisolve.solve.checking.pinned_files import assess_pinned

_MAX_BYTES = 4 << 20  # nobody asked for this, so it must not take long


def code_offer(project: Project) -> list[Remark]:
    """A notice, if a Python file of the project takes a name that the lock lacks and another lock could have."""
    folder = os.path.dirname(project.manager.manifest) or "."
    with suppress(AbisolveError):
        code = read_user_code([folder], _MAX_BYTES)
        for pinned in (locked.pinned for locked in project.environments[:1] if not project.target.unchecked):
            errors = assess_pinned(pinned._replace(target=replace(pinned.target, code=code))).errors
            for fault in (fault for fault in errors if fault.package == YOUR_CODE):
                name = (fault.symbols or fault.libraries)[0]
                return [Notice.CODE_OFFER(path=fault.root, name=name, folder=shlex.quote(folder))]
    return []
