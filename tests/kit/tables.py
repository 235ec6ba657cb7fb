"""A solver's world from tables: no files, and no analysis."""

import itertools

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.version import Version

from abisolve.model.facts import Metadata
from abisolve.model.faults import Fault, LinkReport
from abisolve.model.package_file import PackageFile
from abisolve.model.remarks import Rejection
from abisolve.reporting.no_solution import no_solution
from abisolve.resolve.problem import Problem, UserRequirement
from abisolve.resolve.resolver import solve
from abisolve.resolve.unsolvable import Unsolvable

MARKERS = dict(default_environment())


class World:
    """A repository and a linker in one, from tables."""

    def __init__(self, releases, clashes=()):
        self.releases = releases  # name -> version -> lines of requirements
        self.clashes = list(clashes)  # each a tuple of (name, version) that do not link together
        self.visited = set()

    def versions(self, name):
        return [Version(str(number)) for number in sorted(self.releases.get(name, ()), reverse=True)]

    def files(self, name, version):
        return [PackageFile(f"{name}/{version}", name, version, f"{name}-{version}-x-x-x.whl", source="index")]

    def metadata(self, file):
        self.visited.add((file.name, file.version.major))
        return Metadata(file.name, str(file.version), None, tuple(self.releases[file.name][file.version.major]), ("x",))

    def allows_prereleases(self, name):
        return False

    def why_none(self, name, specifier):
        return Rejection.NO_VERSION(newest=(), note=None)

    def faults(self, chosen):
        found = [tuple(dict(clash)) for clash in self.clashes if all(chosen.get(n) == v for n, v in clash)]
        return tuple(Fault(names[0], "a.so", "a.so", names, names[1:], symbols=("f",)) for names in found)

    def check(self, files, requires):
        return LinkReport(faults=self.faults({name: file.version.major for name, file in files.items()}))

    def early_faults(self, files, requires):
        return ()

    def pair(self, user, provider, earlier):
        return self.faults({file.name: file.version.major for file in (user, provider)})

    def expect(self, *_):
        pass

    def has_object(self, file, path):
        return True

    def is_native(self, file):
        return True

    def import_role(self, file, path):
        return "main"

    def solve(self, roots):
        problem = Problem([UserRequirement(Requirement(line), "in:1") for line in roots], MARKERS)
        try:
            return {name: file.version.major for name, file in solve(problem, self, self).selection.files.items()}
        except Unsolvable as refusal:
            raise no_solution(refusal) from None

    def is_solution(self, roots, chosen):
        """Every requirement is met, nothing is there that is not required, and everything links."""
        queue, seen = [parsed(line) for line in roots], set()
        for name, extras, specifier, _ in queue:
            if name not in chosen or str(chosen[name]) not in specifier:
                return False
            for extra in {"", *extras}:
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    queue += [dep for dep in map(parsed, self.releases[name][chosen[name]]) if dep[3] == extra]
        return {name for name, _ in seen} == chosen.keys() and not self.faults(chosen)

    def every_solution(self, roots):
        for numbers in itertools.product(*([None, *versions] for versions in self.releases.values())):
            chosen = {name: number for name, number in zip(self.releases, numbers, strict=True) if number}
            if self.is_solution(roots, chosen):
                yield chosen


_PARSED = {}


def parsed(line):
    if line not in _PARSED:
        requirement = Requirement(line)
        _PARSED[line] = requirement.name, requirement.extras, requirement.specifier, "x" if requirement.marker else ""
    return _PARSED[line]
