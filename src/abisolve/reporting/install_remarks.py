"""The words for each kind of remark on a solve on top of an environment."""

from collections.abc import Callable

from abisolve.model.installation import Collision, HeldBack, Installed, Provenance
from abisolve.model.remarks import RemarkKind
from abisolve.util.words import counted, some

LOST_BUILDS = {
    Provenance.INDEX: "a build that no index in use has",
    Provenance.CONDA: "a conda package",
    Provenance.EDITABLE: "an editable install",
    Provenance.DIRECT: "installed from a path or a URL",
    Provenance.UNRECORDED: "installed with no list of its files",
}


def _held_back(held: HeldBack) -> str:
    lead = f"held back: {held.file} (not {held.newest.release}"
    if held.requirement:
        return f"{lead}, which requires {held.requirement}), to keep {held.instead}"
    return f"{lead}), to fit the other packages"


def _collision(collision: Collision) -> str:
    owner = f"{collision.owner} {collision.before.release}" if collision.before else collision.owner
    origin = f" ({LOST_BUILDS[collision.lost_build]})" if collision.lost_build else ""
    files = counted(len(collision.paths), "file")
    return f"overwrite {files} of {owner}{origin} with those of {collision.file}: {some(collision.paths)}"


WORDINGS: dict[RemarkKind, Callable[..., str]] = {
    Installed.REPLACED: lambda before, after, provenance, why: (
        f"replace {before}{f' ({LOST_BUILDS[provenance]})' if provenance else ''} with {after}{why and f': {why}'}"
    ),
    Installed.HELD_BACK: _held_back,
    Installed.LEFTOVER: "overwrite {old}, which nothing will require, with the files of {new}".format,
    Installed.COLLISION: _collision,
    Installed.MISSING_FILES: lambda more: (
        f"was installed with it, and is missing{f', as are {more} more' if more > 1 else ', as is one more' * more}"
    ),
    Installed.NEW_SYSTEM_LIBRARY: "needs {soname}, which this machine lacks, and {working} works without it".format,
    Installed.NO_HASH_GIVEN: "has no --hash, which --require-hashes calls for".format,
    Installed.OTHER_INDEX: "left out: --index-url {url} in a file, since uv's own default index outranks it".format,
    Installed.OTHER_PYTHON: "left out: {setting}, which names another environment; use --python for that".format,
    Installed.WRONG_INDEX: "warning: the wheels are not as a symbol index says, so they were read themselves".format,
    Installed.OLD_FAULT: "warning: broken before, and left so: {release}: {fault}".format,
    Installed.MORE_OLD_FAULTS: lambda count: (
        f"warning: {counted(count, 'more package')} had faults before; `abisolve check --python` lists them"
    ),
    Installed.NOT_IN_LOCK: lambda files: (
        f"not in the lock, since no index in use has the installed build: {some(list(map(str, files)))}"
    ),
    Installed.NO_BACKEND_INDEX: (
        "warning: the usual indexes were used, since that of the installed torch's backend {backend} failed: {error}"
    ).format,
    Installed.UNUSED_PERMISSION: "left out: --allow-replace {name}, since no such project is installed".format,
    Installed.OTHER_MARKER: "left out: {place}, since {marker} does not hold here".format,
}
