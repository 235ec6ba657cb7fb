"""Judge the Python names among package files, and cache the verdicts apart from those on links.

The analysis is imported inside the functions here, since a run whose reports are all cached does not need it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from abisolve.model.faults import Fault, ImportRole, LinkReport
from abisolve.model.package import CandidatePackage
from abisolve.model.package_file import PackageFile
from abisolve.model.target import Target
from abisolve.packages.repository import Repository
from abisolve.solve.linking.dependencies import top_level
from abisolve.solve.linking.provider_releases import ProviderReleases
from abisolve.solve.linking.verdict_cache import VerdictCache
from abisolve.util.graphs import breadth_first

if TYPE_CHECKING:
    from abisolve.link.names.user_code import Scripts


def _read_needs(package: CandidatePackage) -> None:
    from abisolve.link.names.unmet import needs_of

    needs_of(package)


class NameJudge:
    """The part of a `Linker` that is about Python names."""

    def __init__(self, repository: Repository, target: Target, cache: VerdictCache, named: Collection[str]) -> None:
        """`named` are the projects that the user asked for."""
        self._repository, self._target, self._cache, self._named = repository, target, cache, named
        self._requested = set(named)  # in any set so far
        self._has_read_ahead = False
        repository.read_ahead.scan = _read_needs

    def check(
        self,
        files: Mapping[str, PackageFile],
        requires: Mapping[str, Sequence[str]],
        requested: Collection[str] | None = None,
        vital: Collection[str] = (),
    ) -> LinkReport:
        """The faults and warnings of these files as one environment.

        A project that is only in `requires` is there too, and cannot be seen. The `requested` are by default the named
        projects and all that those do not lead to. The `vital` must import too; with any, no warning is sought.
        """
        requires = {**dict.fromkeys(files, ()), **requires}
        requested = sorted(top_level(requires, self._named) if requested is None else requested)
        self._requested.update(requested)
        releases, in_parallel = ProviderReleases(self._repository, files), self._repository.session.lookups.map
        packages = self._packages(files.values())

        def work() -> LinkReport:
            from abisolve.facts.extract import read_applicable_facts
            from abisolve.link.names.imports import ImportWalk
            from abisolve.link.names.unmet import Names, needs_of
            from abisolve.link.names.user_code import CodeJudge
            from abisolve.link.names.warnings import dropped_in_functions, empty_dependencies

            for read in (needs_of, read_applicable_facts):
                list(in_parallel(read, packages))
            names = Names(packages, requires, self._target.markers, releases)
            code = CodeJudge(self._scripts, names, requires.keys() - names.packages.keys(), in_parallel)
            of_code = list(code.faults())
            faults = list(ImportWalk(names, self._platform(), in_parallel).faults(requested, vital, code.roots()))
            if not vital and all(fault.is_warning or fault.root for fault in faults):  # else this set is of no use
                faults += [*dropped_in_functions(names, requested, in_parallel), *empty_dependencies(names)]
            return LinkReport().with_faults([*faults, *of_code])

        identities = [package.identity for package in packages]
        subject = "names", identities, self._target.code.digest, sorted(files), requires, requested, sorted(vital)
        if all(file.is_installed for file in files.values()):  # what was published in their day does not change
            origins = self._repository.finder.locations.indexes, [file.source for file in files.values()]
            return self._cache.judged(f"the imports of {len(files)} packages", (subject, origins), work)
        return self._cache.judged(f"the imports of {len(files)} packages", subject, work, releases)

    def read_ahead(self, files: Iterable[PackageFile]) -> None:
        """Start to read the code of the first set's wheels, on other cores, while their links are judged."""
        if self._repository.read_ahead.is_on and not self._has_read_ahead:
            self._has_read_ahead = True
            for package in sorted(self._packages(files), key=lambda package: -package.listing.python_bytes):
                self._repository.session.lookups.submit(_read_needs, package)

    def again(self, seen: Fault, user: PackageFile, provider: PackageFile) -> Sequence[Fault]:
        """A fault that was seen, if these releases of its two packages have it too."""
        first, second = map(self._repository.code_of, (user, provider))
        if seen.providers != (provider.name,) or not (first and second and provider.is_wheel):
            return ()

        def work() -> LinkReport:
            from abisolve.link.names.imports import fault_again

            self._repository.read_ahead.objects_after(provider)
            fault = fault_again(seen, first, second, self._platform())
            return LinkReport(faults=(fault,) if fault else ())

        return self._cache.judged(
            f"{user} with {provider}", ("name", first.identity, second.identity, seen), work
        ).faults

    def import_role(self, file: PackageFile, path: str) -> ImportRole:
        """The role of a fault's root. A fault that the request cannot do without has none."""
        from abisolve.facts.extract.syntax.imports import module_of
        from abisolve.link.names.unmet import needs_of

        facts = needs_of(*self._packages([file]))
        is_gateway = file.name in self._requested and path in facts.gateways
        is_imported = self._scripts.imports(module_of(path).replace("/", "."))
        return "unguarded" if is_gateway or is_imported or path in facts.main else "side"

    def used_by_code(self, files: Mapping[str, PackageFile]) -> set[str]:
        """The projects among some files from which the user's code takes anything."""
        return self._scripts.providers(self._packages(files.values())) & files.keys() if self._target.code else set()

    def is_in_main_import(self, file: PackageFile, path: str) -> bool:
        """Whether a package's main import leads to one of its files."""
        from abisolve.link.names.imports import entries_of
        from abisolve.link.names.unmet import needs_of

        facts, platform = needs_of(*self._packages([file])), self._platform()
        mains = (f"/{main}" for main in facts.main)
        return f"/{path}" in breadth_first(mains, lambda entry: entries_of(facts, entry[1:], platform))

    def has_module(self, file: PackageFile, path: str) -> bool:
        from abisolve.facts.extract.names.module_names import ModuleNames
        from abisolve.facts.extract.syntax.imports import module_of

        return any(code.fact(ModuleNames, module_of(path)).kind != "absent" for code in self._packages([file]))

    @cached_property
    def _scripts(self) -> "Scripts":
        from abisolve.link.names.user_code import Scripts

        return Scripts(self._target.code, self._platform())

    def _packages(self, files: Iterable[PackageFile]) -> list[CandidatePackage]:
        return list(filter(None, map(self._repository.code_of, files)))

    def _platform(self) -> int:
        from abisolve.facts.extract.names.platforms import platform_bit

        python = self._target.interpreter
        return platform_bit(python.platform.system, python.version.minor)
