"""Sets of wheels, each for one rule of the loader model. test_loader.py holds them against the real loader."""

from dataclasses import dataclass, field

from kit.native import SUFFIX
from kit.wheels import package, wheel

SCENARIOS = {}
EXT = f"app/_ext{SUFFIX}"
CDLL = "ctypes.CDLL(here + '/{}')"
GLOBAL = "ctypes.CDLL(here + '/{}', ctypes.RTLD_GLOBAL)"


@dataclass
class Case:
    dists: list
    lacks: str | None = None  # what the loader and the verdict both name; None if it links
    path: str = EXT
    code: str = "import app"
    exit_code: int | None = None
    rules: str = ""
    others: dict = field(default_factory=dict)  # the verdicts of other objects


def scenario(make):
    SCENARIOS[make.__name__] = make
    return make


def app(ext, files=None, **more):
    return package("app", "1.0", ext, files, **more)


def shelf(files, name="shelf"):
    """A wheel of libraries that its own import does not load."""
    return wheel(name, "1.0", {f"{name}/__init__.py": "VALUE = 1", **files})
