"""Judge each extension beside its framework alone, before the rest of a set is read.

The newest torch is then given up before its toolkit's wheels are fetched, which takes hundreds of megabytes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from abisolve.model.faults import Fault
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.object_names import basename
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import is_exact, requirements_on
from abisolve.model.rules import Rules
from abisolve.packages.repository import Repository
from abisolve.util.graphs import reachable

if TYPE_CHECKING:
    from abisolve.link.analysis.package_set import Environment


class PairJudge(Protocol):
    """The part of a `Linker` that is needed here."""

    def pair(self, user: PackageFile, provider: PackageFile, earlier: Sequence[Fault]) -> Sequence[Fault]: ...

    def environment(self, files: Iterable[PackageFile], requires: Mapping[str, Sequence[str]]) -> Environment: ...

    def rules_out(self, faults: Iterable[Fault], files: Mapping[str, PackageFile]) -> bool: ...


class FrameworkPairs(NamedTuple):
    """The extensions and frameworks among one set of files."""

    linker: PairJudge
    repository: Repository
    rules: Rules
    files: Mapping[str, PackageFile]
    requires: Mapping[str, Sequence[str]]

    def faults(self) -> list[Fault]:
        """The faults of the extensions that do not pin their framework."""
        files, requires = self.files, self.requires
        faults: list[Fault] = []
        for framework in (file for file in files.values() if file.is_wheel and self.rules.package(file.name).brings):
            # torch-xla and torch-scatter do not require torch. The name only says which pairs are worth an early look.
            users = {
                name for name in files if framework.name in requires[name] or name.startswith(f"{framework.name}-")
            }
            # An extension of an extension may take the framework's names from that one, which a pair does not show.
            for user in (files[name] for name in sorted(users) if users & reachable([name], requires) == {name}):
                if user.is_wheel and is_platform_wheel(user.filename) and not self._pins(user, framework):
                    found = self.linker.pair(user, framework, ())
                    faults += found if found and self._fail_in_any_case(found, framework) else ()
        return faults

    def _pins(self, user: PackageFile, provider: PackageFile) -> bool:
        needs = requirements_on(self.repository.metadata(user), provider.name)
        return any(is_exact(requirement.specifier) for requirement, _ in needs)

    def _fail_in_any_case(self, faults: Sequence[Fault], framework: PackageFile) -> bool:
        """Whether an extension's faults beside its framework alone would rule it out among all these files too.

        They do if it lacks part of the framework's C++ interface, and no other package that it requires exports that.
        """
        rules, pair = self.rules, [faults[0].package, framework.name]
        signs = rules.package(framework.name).unstable
        lacking = (symbol for fault in faults if self.linker.rules_out([fault], self.files) for symbol in fault.symbols)
        symbols = frozenset(symbol for symbol in lacking if any(sign in symbol for sign in signs))
        if not symbols:
            return False
        others = reachable(pair, self.requires).difference(pair, rules.toolkit_projects)
        environment = self.linker.environment((self.files[name] for name in sorted(others)), {})
        of_framework = reachable([framework.name], self.requires)
        for package in environment.native:
            # The framework's own dependencies are large, and matter only if they hold one of its libraries.
            libraries = filter(None, (rules.library(basename(path)) for path in package.listing.objects))
            may_export = package.name not in of_framework or any(framework.name in rule.projects for rule in libraries)
            if may_export and any(environment.exporters(package, symbols)):
                return False
        return True
