"""Whether a build that succeeded left out the extension or the kernels that its source has."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from abisolve.formats.binary.kernel_code import read_kernels
from abisolve.formats.binary.random_access import MemoryImage
from abisolve.model.errors import CorruptError
from abisolve.model.facts import is_object_name
from abisolve.util.words import listed


class LeftOut(NamedTuple):
    """What a wheel lacks, in words that follow its name. If that `matters`, the wheel must not be vouched for."""

    text: str
    matters: bool


class Expected(NamedTuple):
    """What a source can be built into."""

    has_extension: bool = False
    is_essential: bool = False  # the extension is no optional speed-up
    has_kernels: bool = False
    gpus: tuple[str, ...] = ()  # the stated ones
    advice: str = ""  # the likely reason, if something is left out

    def missing_from(self, wheel: Path) -> LeftOut | None:
        """What a wheel lacks of it."""
        if not self.has_extension:
            return None
        advice = f"; {self.advice}" if self.advice else ""
        try:
            with zipfile.ZipFile(wheel) as archive:
                objects = list(filter(is_object_name, archive.namelist()))
                kernels = (read_kernels(MemoryImage(archive.read(path)), 1) for path in objects)
                if objects and (not self.has_kernels or any(codes or not is_whole for codes, is_whole in kernels)):
                    return None
        except (OSError, zipfile.BadZipFile, CorruptError):  # whoever judges or installs the wheel reports that
            return None
        if not objects and self.is_essential:
            return LeftOut(f"was built without the extension that its source has{advice}", True)
        if not objects:
            return LeftOut("was built without its optional compiled code", False)
        if self.gpus:
            return LeftOut(f"was built without its kernels for {listed(self.gpus)}{advice}", True)
        return LeftOut(f"was built for the CPU alone{advice}", False)
