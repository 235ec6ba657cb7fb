"""The words for each kind of remark on a solve on top of an environment."""

from collections.abc import Callable

from abisolve.model.installation import Installed
from abisolve.model.remarks import RemarkKind
from abisolve.util.words import some

WORDINGS: dict[RemarkKind, Callable[..., str]] = {
    Installed.PLAN_LINE: "{text}".format,
    Installed.MISSING_FILES: lambda more: (
        f"was installed with it, and is missing{f', as are {more} more' if more > 1 else ', as is one more' * more}"
    ),
    Installed.NEW_SYSTEM_LIBRARY: "needs {soname}, which this machine lacks, and {working} works without it".format,
    Installed.NO_HASH_GIVEN: "has no --hash, which --require-hashes calls for".format,
    Installed.OTHER_INDEX: "left out: --index-url {url} in a file, since uv's own default index outranks it".format,
    Installed.OTHER_PYTHON: "left out: {setting}, which names another environment; use --python for that".format,
    Installed.WRONG_INDEX: "warning: the wheels are not as a symbol index says, so they were read themselves".format,
    Installed.NOT_IN_LOCK: lambda files: (
        f"not in the lock, since no index in use has the installed build: {some(list(map(str, files)))}"
    ),
    Installed.NO_BACKEND_INDEX: (
        "warning: the usual indexes were used, since that of the installed torch's backend {backend} failed: {error}"
    ).format,
    Installed.UNUSED_PERMISSION: "left out: --allow-replace {name}, since no such project is installed".format,
    Installed.OTHER_MARKER: "left out: {place}, since {marker} does not hold here".format,
}
