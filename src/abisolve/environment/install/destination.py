"""Where an install puts its files, and which installer unpacks them."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

from abisolve.environment.inventory import Inventory
from abisolve.index.pip_settings import PipSettings
from abisolve.managers.uv.environments import is_uvs
from abisolve.model.errors import AccessError, InputError

_ASK_FOR_FOLDERS = (
    "import json, site, sysconfig; "
    "print(json.dumps([sysconfig.get_path('stdlib'), sysconfig.get_path('purelib'), site.getusersitepackages()]))"
)


class Destination(NamedTuple):
    """An environment that can be installed into. Its files are unpacked in a folder that stands for `anchor`."""

    python: str  # the interpreter, as scripts are to name it
    anchor: Path  # the environment's prefix or, where its folders are not all below that, the root of the disk
    workspace_parent: Path
    options: tuple[str, ...]  # for the installer; the last one takes the folder
    uv: str | None = None  # the program, if uv is to be the installer


def prefix_destination(python: str, prefix: str, uv: str | None) -> Destination:
    """A virtual environment or a conda prefix."""
    folder = Path(os.path.realpath(prefix))
    sites = [*folder.glob("lib/*/site-packages"), *folder.glob("Lib/site-packages")]
    return Destination(python, folder, next(filter(_is_writable, [folder, *sites]), folder), ("--prefix",), uv)


def destination_of(python: str, inventory: Inventory, pip: PipSettings) -> Destination:
    """Where `pip install` would put files. Raise an error where it would refuse, or put them out of the environment."""
    prefix = inventory.python.prefix
    uv = find_uv() if is_uvs(prefix) or "pip" not in inventory.packages else None
    for name in ("target", "prefix", "root"):
        if pip.words(name):
            raise InputError(f"pip's `{name}` setting sends files out of the environment; unset it to install")
    if Path(prefix, "pyvenv.cfg").is_file():
        return prefix_destination(python, prefix, uv)
    if pip.flag("require-virtualenv"):
        raise InputError(f"pip's `require-virtualenv` setting is on, and {python} is in no virtual environment")

    answer = subprocess.run([python, "-I", "-S", "-"], input=_ASK_FOR_FOLDERS.encode(), stdout=subprocess.PIPE).stdout
    library, site, user_site = map(Path, json.loads(answer))
    is_overridden = pip.flag("break-system-packages") or os.environ.get("UV_BREAK_SYSTEM_PACKAGES") in ("1", "true")
    if (library / "EXTERNALLY-MANAGED").is_file() and not is_overridden:
        advice = "use a virtual environment, or set PIP_BREAK_SYSTEM_PACKAGES=1"
        raise AccessError(f"{python} is externally managed, so its packages are the system's; {advice}")
    if pip.flag("user") or not (_is_writable(site) or pip.text("user") or os.environ.get("PYTHONNOUSERSITE")):
        return Destination(python, Path(user_site.anchor), user_site, ("--user", "--root"))
    if Path(prefix, "conda-meta").is_dir():
        return prefix_destination(python, prefix, uv)
    return Destination(python, Path(site.anchor), site, ("--root",))


def find_uv() -> str | None:
    """The path of uv, if it is on the PATH or beside abisolve."""
    found = shutil.which("uv") or shutil.which("uv", path=sysconfig.get_path("scripts"))
    return found and os.path.abspath(found)


def _is_writable(folder: Path) -> bool:
    """Whether files can be put in a folder, which may have to be made."""
    return os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK)
