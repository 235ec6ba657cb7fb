"""A small installer's resolver, over a folder of wheels, with link constraints added in the last lines.

python own_resolver.py FOLDER REQUIREMENT...
"""

import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version
from resolvelib import AbstractProvider

import abisolve


class Wheel(NamedTuple):
    name: str
    version: Version
    path: Path


class FolderProvider(AbstractProvider):
    def __init__(self, folder):
        wheels = (Wheel(*parse_wheel_filename(path.name)[:2], path) for path in Path(folder).glob("*.whl"))
        self.wheels = sorted(wheels, reverse=True)

    def identify(self, requirement_or_candidate):
        return canonicalize_name(requirement_or_candidate.name)

    def get_preference(self, identifier, resolutions, candidates, information, backtrack_causes):
        return identifier

    def find_matches(self, identifier, requirements, incompatibilities):
        wanted, banned = list(requirements[identifier]), set(incompatibilities[identifier])
        wheels = (wheel for wheel in self.wheels if wheel.name == identifier and wheel not in banned)
        return [wheel for wheel in wheels if all(self.is_satisfied_by(need, wheel) for need in wanted)]

    def is_satisfied_by(self, requirement, candidate):
        return candidate.version in requirement.specifier

    def get_dependencies(self, candidate):
        with zipfile.ZipFile(candidate.path) as archive:
            text = archive.read(next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA")))
        needs = map(Requirement, parse_email(text)[0].get("requires_dist", ()))
        return [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]


provider = FolderProvider(sys.argv[1])
with abisolve.LinkedProvider(provider, locate=lambda wheel: str(wheel.path), require=Requirement) as linked:
    try:
        result, report = linked.resolve(map(Requirement, sys.argv[2:]))
    except abisolve.AbisolveError as error:
        sys.exit(str(error))
for name, wheel in sorted(result.mapping.items()):
    print(f"{name}=={wheel.version}")
