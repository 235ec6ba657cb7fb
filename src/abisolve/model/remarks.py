"""Messages for the user, as data: a kind and its values. reporting/wordings.py has the words for each kind."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple


class Remark(NamedTuple):
    """A kind of statement, with the values that fill its wording. Code looks at `kind`, and never at the words."""

    kind: RemarkKind
    values: tuple[tuple[str, Any], ...] = ()  # strings, numbers, remarks, and tuples of those


class RemarkKind(Enum):
    """The base of the kinds. Call a member to make a remark: `Cause.OVERWRITTEN(by="demo 1.0")`."""

    def __call__(self, **values: object) -> Remark:
        """A remark of this kind."""
        return Remark(self, tuple(values.items()))


class Cause(RemarkKind):
    """What is wrong with an object, other than a missing symbol, version or library."""

    WRONG_MACHINE = auto()
    EXECUTABLE_STACK = auto()
    DAMAGED = auto()
    OTHER_INTERPRETER = auto()
    OTHER_PYTHON_DLL = auto()
    NO_FILE = auto()
    NEWER_MACOS = auto()
    NAMED_TWICE = auto()
    NO_ALTERNATIVE_LINKS = auto()
    OTHER_ACCELERATOR = auto()
    OTHER_BACKEND = auto()
    OVERWRITTEN = auto()
    MIXED_BUILDS = auto()
    NEEDS_GLOBAL_LOAD = auto()
    LINKS_ONLY_AS_DEPENDENCY = auto()
    FAILING_PAYLOAD = auto()
    BUILT_AGAINST = auto()
    DECLARES_OTHER = auto()
    REFUSES_VERSION = auto()
    OTHER_ERA = auto()
    NO_PREBUILT = auto()
    OTHER_CUDA = auto()
    NEEDED_AT_FIRST_USE = auto()
    LEFT_TO_MACHINE = auto()
    OFF_THE_PATH = auto()
    BORROWED_LIBRARY = auto()
    NUMPY_1 = auto()
    OLD_NUMPY_BINDINGS = auto()
    OLD_EIGEN_BINDINGS = auto()
    OLD_ARRAY_MAKER = auto()
    UNGUARDED = auto()
    NOT_EXPORTED = auto()
    OTHER_SIGNATURE = auto()
    TYPE_SHRANK = auto()
    NO_SUCH_TYPE = auto()
    NO_SUCH_MODULE = auto()
    ABSENT_MODULE = auto()
    DROPPED_FROM_PYTHON = auto()
    DROPPED_IN_FUNCTIONS = auto()
    EMPTY_DEPENDENCY = auto()
    CODE_NEEDS = auto()
    CODE_MAY_NEED = auto()
    CODE_IMPORTS = auto()
    CODE_TOO_OLD = auto()
    CODE_UNREAD = auto()
    OTHER_REGISTRY = auto()
    UNDER_LINKED = auto()
    ABSENT_DEPENDENCY = auto()
    FAILED_TRIAL = auto()
    DOES_NOT_COMPILE = auto()


class GpuCause(RemarkKind):
    """Why an object cannot run on a GPU, and what to do about a GPU that was only detected."""

    NO_KERNELS = auto()
    NEWER_KERNELS = auto()
    OLD_DRIVER = auto()
    OTHER_MAKER = auto()
    NOT_USUAL = auto()
    ONLY_DETECTED = auto()


class Circumstance(RemarkKind):
    """When a fault happens, or why the symbols differ."""

    IMPORTED_FIRST = auto()
    STATE_THE_GPU = auto()
    MACHINE_MUST_HAVE = auto()
    SUPPLY_LIBRARY = auto()
    INSTALLED_LAST = auto()
    SHADOWED = auto()
    NO_FALLBACK = auto()
    STRING_ABI = auto()


class Doubt(RemarkKind):
    """Why something was not checked."""

    UNREADABLE = auto()
    SDIST = auto()
    SOURCE_TREE = auto()
    LEFT_OUT = auto()
    BUILT_FOR_OTHER = auto()
    EDITABLE = auto()
    NO_RECORD = auto()
    NO_CONDA_RECORD = auto()
    NOT_IN_PLAN = auto()
    NATIVE_CODE = auto()
    NO_ABI = auto()
    NO_LOADER = auto()
    NO_TABLES = auto()


class Stated(RemarkKind):
    """Why the requirements that are taken for an sdist or a source tree may not be those of a build on the target."""

    FRAMEWORK = auto()
    NO_PYTHON = auto()
    FAILED_BUILD = auto()
    UNDECLARED = auto()
    OTHER_PYTHON = auto()
    OTHER_PLATFORM = auto()


class Rejection(RemarkKind):
    """Why a file is of no use, or why a requirement has none."""

    MALFORMED_NAME = auto()
    OTHER_PLATFORM = auto()
    NO_BINARY = auto()
    ONLY_BINARY = auto()
    BAD_LINK = auto()
    OTHER_PYTHON = auto()
    TOO_NEW = auto()
    MALFORMED_REQUIREMENT = auto()
    UNUSABLE_URL = auto()
    OTHER_METADATA = auto()
    NOT_KEPT = auto()
    NO_NATIVE_CODE = auto()
    NOT_A_WHEEL = auto()
    MUCH_LESS_CODE = auto()
    NOT_FOR_ONE_MODULE = auto()
    NO_KERNELS = auto()
    UNREADABLE_OBJECTS = auto()
    NO_PROJECT = auto()
    NO_VERSION = auto()
    NO_HASH = auto()
    YANKED = auto()
    NO_FILE = auto()
    NO_PREBUILT = auto()
    NO_PAGE = auto()
    ONE_INDEX = auto()


class Notice(RemarkKind):
    """Something to know about a lock that was made."""

    PURE_WHEEL = auto()
    TO_BE_COMPILED = auto()
    UNCONFIRMED = auto()
    ADDED = auto()
    FOR_CODE = auto()
    CODE_OFFER = auto()
    UNDECLARED = auto()
    NIGHTLIES = auto()
    YANKED = auto()
    UNDATED = auto()
    NO_SUCH_EXTRA = auto()
    OVERRIDES = auto()
    OMITTED = auto()
    BUILT = auto()
    NOT_BUILT_YET = auto()
    PIP_NEEDS_FLAG = auto()
    NO_HASHES = auto()
    REPLACED = auto()
    SAME_VERSION = auto()
    BACKEND = auto()
    NOT_FROM_BACKEND = auto()
    TAKEN_FROM_CONDA = auto()
    BUILT_BY_CONDA = auto()
    CONDA_BUILD_UNFIT = auto()
    VERIFIED = auto()
    NOT_IMPORTED = auto()
    UNSETTLED = auto()
    PURE_IN_A_TRIAL = auto()
    FOR_THE_INSTALLER = auto()
    NOT_CHOSEN = auto()
    OUT_OF_DATE = auto()
    NOT_COMPARED = auto()
    KEPT_OPTIONS = auto()
    LONE_WHEELS = auto()
    ALREADY_NEWEST = auto()


class Reason(RemarkKind):
    """Why a pin differs from that of the earlier lock."""

    REQUIRED = auto()
    NEEDED_TO_LINK = auto()
    NOT_REQUIRED = auto()
    OMITTED = auto()
    EXCLUDED = auto()
    FAILS = auto()
    OTHER_GPU = auto()
    UPGRADED = auto()
    GONE = auto()
    OTHER_FILE = auto()
    OTHER_COMMIT = auto()
    OTHER_CHANGES = auto()


class Origin(RemarkKind):
    """Where a Python came from, or why another was passed over."""

    OPTION = auto()
    HEADER = auto()
    VARIABLE = auto()
    FILE = auto()
    ENVIRONMENT = auto()
    RANGE = auto()
    PATH = auto()
    RUNNING = auto()
    CONDA = auto()
    CONDA_TO_CHOOSE = auto()
    NOT_ALLOWED = auto()
    NOT_RUN = auto()
    NO_VERSION = auto()
    ACTIVATED = auto()
    MODULE = auto()
    PIP = auto()
    FIRST_ON_PATH = auto()
    ERROR = auto()


class AutoOrigin(RemarkKind):
    """Why `--python-version auto` took a Python, and what else to know of it."""

    NEWEST_WITH_WHEELS = auto()
    NEWEST_WORKING = auto()
    NEWEST_ALLOWED = auto()
    NEWEST_INSTALLED = auto()
    MOST_WHEELS = auto()
    NONE_WORKS = auto()
    STILL_AUTO = auto()
    NOT_INSTALLED = auto()
    LATER_PATCH = auto()


class Ignored(RemarkKind):
    """Something that the user asked for and did not get. It is told even under `--quiet`."""

    EVERYTHING = auto()
    UPGRADE = auto()
    HELD = auto()
    PLATFORMS = auto()
    KEY = auto()
    UNKNOWN_KEY = auto()
    SUBDIR = auto()
    SELECTOR = auto()
    SETTING = auto()
    SIGNATURE = auto()
    SAME_SUBDIR = auto()
    UNREAD_CODE = auto()
    NO_PREBUILT = auto()
    PRIVATE_PROJECT = auto()
    DROPPED_TARGETS = auto()
    FORKS = auto()
    BACKEND = auto()
