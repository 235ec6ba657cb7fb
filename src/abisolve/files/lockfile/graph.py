"""The packages that an older poetry.lock or pdm.lock installs. Its entries do not say, so its graph is walked."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.files.inputs.pyproject import ProjectFile
from abisolve.files.lockfile.lock_format import Choice
from abisolve.model.errors import InputError
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.lock import LockedPin
from abisolve.model.requires import requirements_of


def chosen_pins(path: Path, pins: Sequence[LockedPin], choice: Choice, main_group: str) -> list[LockedPin]:
    """The pins that the pyproject.toml beside a lock leads to. `main_group` is the manager's name for no group."""
    if not (beside := path.with_name("pyproject.toml")).is_file():
        raise InputError(f"{path} does not say who needs its packages, and can be read only beside its pyproject.toml")
    project = ProjectFile(beside, is_lenient=True)
    lines = project.requirements(choice.extras)
    lines += [line for name in choice.groups if name != main_group for line in project.group(name)]
    return _reached(pins, (line.requirement for line in lines), choice.interpreter.markers)


def _reached(pins: Sequence[LockedPin], roots: Iterable[Requirement], markers: Mapping[str, str]) -> list[LockedPin]:
    """The pins that some requirements lead to on a target. Of several for one project, the newest that fits."""
    found: dict[str, LockedPin] = {}
    queue = [root for root in roots if not root.marker or root.marker.evaluate({**markers, "extra": ""})]
    seen = set()
    for requirement in queue:
        name, extras = normal_name(requirement.name), frozenset(requirement.extras)
        own = [pin for pin in pins if pin.name == name]
        if own and (name, extras) not in seen:  # the oldest locks left out pip, setuptools and wheel
            seen.add((name, extras))
            fitting = [pin for pin in own if requirement.specifier.contains(_version(pin), prereleases=True)]
            pin = found.setdefault(name, max(fitting or own, key=_version))
            queue += requirements_of(Metadata(name, pin.version, None, tuple(pin.requires), ()), ["", *extras], markers)
    return list(found.values())


def _version(pin: LockedPin) -> Version:
    return parse_version(pin.version) or Version("0")
