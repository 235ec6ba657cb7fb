"""Judge sets and pairs of package files.

The analysis is imported inside the functions here, since a run whose reports are all cached does not need it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from abisolve.model.errors import AccessError
from abisolve.model.faults import SYMBOL, Fault, ImportRole, LinkReport, Unknown, is_allowed
from abisolve.model.filenames import is_platform_wheel
from abisolve.model.object_names import is_foreign, module_path, module_tag, stem
from abisolve.model.package import CandidatePackage, Package
from abisolve.model.package_file import PackageFile
from abisolve.model.package_views import Views
from abisolve.model.remarks import Cause, Circumstance, Doubt, GpuCause, Remark
from abisolve.model.target import Gpu, Target
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import Sighting
from abisolve.solve.linking.framework_pairs import FrameworkPairs
from abisolve.solve.linking.other_releases import ReleaseHistory, Series, contemporaries, dated
from abisolve.solve.linking.python_names import NameJudge
from abisolve.solve.linking.verdict_cache import VerdictCache
from abisolve.targets.gpu import is_usually_for
from abisolve.targets.gpu_detection import detected
from abisolve.util.caching import cached_method
from abisolve.util.words import listed

if TYPE_CHECKING:
    from abisolve.link.analysis.package_set import Environment, LinkContext
    from abisolve.link.analysis.probes import Probe

_SMALL_BYTES = 20 << 20
_TRIFLING_BYTES = 4 << 10


def linker_for(repository: Repository, target: Target, requested: Collection[str] = ()) -> Linker | None:
    """A linker, or None if the target's links are not checked."""
    return Linker(repository, target, requested=requested) if target.host else None


def unchecked(
    files: Iterable[PackageFile], is_pure: Callable[[PackageFile], bool], why: Remark | None = None
) -> tuple[Unknown, ...]:
    """What the analysis cannot see: sources that may compile and, given a reason for it, every platform wheel."""
    found = []
    for file in files:
        if file.built and file.built.left_out:
            found.append(Unknown(file.name, Doubt.LEFT_OUT(text=file.built.left_out)))
        if not file.is_wheel and not file.is_conda:
            if not is_pure(file):
                found.append(Unknown(file.name, Doubt.SOURCE_TREE() if file.is_tree else Doubt.SDIST()))
        elif why and not file.filename.endswith("-any.whl") and "/noarch/" not in file.url:
            found.append(Unknown(file.name, Doubt.NATIVE_CODE(why=why)))
    return tuple(found)


def _lacks_symbols(fault: Fault) -> bool:
    """Whether the loader misses symbols, and not for the ABI of std::string."""
    is_other_abi = fault.note is not None and fault.note.kind is Circumstance.STRING_ABI
    return fault.basis == "loader" and bool(fault.symbols) and not is_other_abi


def _is_for_python(package: Package) -> bool:
    return package.listing.has_python or any(map(module_tag, package.listing.objects))


class Linker:
    """The solver's `LinkJudge` for one target. It runs the analysis only when the cache has no answer."""

    def __init__(
        self,
        repository: Repository,
        target: Target,
        absent_before: Collection[str] = (),
        requested: Collection[str] = (),
    ) -> None:
        """`absent_before` are the libraries that an installed environment lacks already.

        `requested` are the projects that the user named. Any that nothing requires counts as one too.
        """
        self._repository, self._target, self._absent_before = repository, target, absent_before
        self._cache = VerdictCache(repository.session, target)
        self.names = NameJudge(repository, target, self._cache, requested)
        self._views = Views(target.interpreter.platform)
        self._probes: dict[Sighting, Probe] = {}
        self._in_memory: set[CandidatePackage] = set()
        self._mislabelled: set[CandidatePackage] = set()
        self._by_import_order: list[Fault] = []  # those of the last set that was judged whole

    def check(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        """Judge these files as one environment. With `everything`, objects that nothing loads get a verdict too."""
        links = self.links(files, requires, everything)
        self._by_import_order = [fault for fault in links.faults if fault.is_by_import_order]
        # A solve will not keep these files. Their Python code need not be read, which for torch takes seconds.
        return links if self.rules_out(links.faults, files) else links.with_report(self.python_names(files, requires))

    def early_faults(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> Sequence[Fault]:
        """Faults that rule out a set, found by two quick tests. If there are none, it takes `check` to tell."""
        faults: Sequence[Fault] = FrameworkPairs(self, self._repository, self._target.rules, files, requires).faults()
        if self.rules_out(faults, files):
            return faults
        faults = self._after_the_same_imports(files, requires)
        return faults if self.rules_out(faults, files) else ()

    def _after_the_same_imports(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]
    ) -> Sequence[Fault]:
        """The last set's faults that came from the order of imports, if this set has them too.

        Each release of a wheel that loads the host's libstdc++ ahead of conda's would otherwise cost a `check`.
        """
        earlier = [fault for fault in self._by_import_order if files.keys() >= set(fault.involved)]
        if not earlier:
            return ()

        def work() -> LinkReport:
            from abisolve.link.analysis.judge import judge_again

            return LinkReport(faults=judge_again(self.environment(files.values(), requires), earlier))

        subject = "again", self._identities([file for file in files.values() if file.is_binary]), requires, earlier
        faults = self._cache.judged(f"{len(files)} packages together", subject, work).faults
        # Whom to blame for any other fault is left to the whole judgement.
        return faults if all(f.is_by_import_order and f.certain and not f.libraries for f in faults) else ()

    def rules_out(self, faults: Iterable[Fault], files: Mapping[str, PackageFile]) -> bool:
        """Whether no solve would keep files that have these faults."""
        binding = (fault for fault in faults if not is_allowed(fault, self._target.allow_unlinked))
        return any(self.import_role(files[fault.package], fault.root) == "main" for fault in binding)

    def python_names(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> LinkReport:
        """The part of `check` that is about Python code."""
        report = self._on_python_names(files, requires)
        binaries = (file for file in files.values() if file.is_binary)
        if any(fault.add for fault in report.faults) and self._repository.distrust_indexes(binaries):  # as in `links`
            return self.python_names(files, requires)
        return report

    def _on_python_names(self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]]) -> LinkReport:
        return self.names.check(files, requires)

    def links(
        self, files: Mapping[str, PackageFile], requires: Mapping[str, Sequence[str]], everything: bool = False
    ) -> LinkReport:
        """The part of `check` that is about native code."""
        binaries = [file for file in files.values() if file.is_binary]
        history = ReleaseHistory(self._repository, files, self._absent_before)
        # No index is asked about an environment in which everything is installed already.
        asked = None if all(file.is_installed for file in binaries) else history

        def work() -> LinkReport:
            from abisolve.facts.extract import read_applicable_facts
            from abisolve.link.analysis.judge import judge

            packages = self._opened(binaries)
            # Nearly every small conda library of a whole set is needed, and the loader would ask for them one by one.
            # So are those of a large Python package. The largest start first, or one thread would be left with them.
            for file, package in sorted(zip(binaries, packages, strict=True), key=lambda pair: -(pair[0].size or 0)):
                if file.is_conda and ((file.size or 0) < _SMALL_BYTES or _is_for_python(package)):
                    package.prefetch(package.listing.objects)
            self.names.read_ahead(binaries)
            # In parallel, since the analysis would ask for them one by one.
            list(self._repository.session.lookups.map(read_applicable_facts, packages))
            return judge(self._context, packages, requires, asked, everything=everything)

        subject = self._identities(binaries), requires, everything
        report = self._cache.judged(f"{len(files)} packages together", subject, work, history)
        if self._drops_a_label(report.faults, files.values()):
            return self.links(files, requires, everything)
        # A symbol index must not be able to add a project to a lock, so such a need is read again from the files.
        if any(fault.add for fault in report.faults) and self._repository.distrust_indexes(binaries):
            return self.links(files, requires, everything)
        if report.on_gpu:
            report = report.with_faults(self._gpu_faults(binaries, requires, report.on_gpu))
        unknown = report.unknown + unchecked(files.values(), self._repository.is_pure)
        warnings = (dated(w, files, self._repository) if w.basis == "guess" else w for w in report.warnings)
        read = tuple(file.name for file in binaries if not file.is_conda)
        return report._replace(unknown=unknown, warnings=tuple(filter(None, warnings)), imports_read=read)

    def gpu_faults(self, file: PackageFile) -> Sequence[Fault]:
        return [fault for fault in self.on_gpu(file) if not fault.is_warning]

    def on_gpu(self, file: PackageFile) -> Sequence[Fault]:
        """The faults and the warnings of one file on the GPU."""
        return self._gpu_faults([file], {}, [file.name]) if self._objects(file) else ()

    def has_kernels(self, file: PackageFile) -> bool:
        from abisolve.facts.extract.kernels import may_have_kernels

        package = self.package(file)
        package.prefetch(package.listing.objects)
        return any(may_have_kernels(package.object(path)) for path in package.listing.objects)

    def pair(self, user: PackageFile, provider: PackageFile, earlier: Sequence[Fault]) -> Sequence[Fault]:
        def work() -> LinkReport:
            from abisolve.link.analysis.judge import judge_pair

            first, second = self._opened([user, provider])
            return LinkReport(faults=tuple(judge_pair(self._context, first, second, earlier)))

        if earlier and all(fault.is_by_import_order and provider.name not in fault.providers for fault in earlier):
            return ()  # its import brought in a library of the host or of a third package, which a pair does not show
        of_names = (fault for fault in earlier if not fault.is_native)
        again = [found for fault in of_names for found in self.names.again(fault, user, provider)]
        if again or not (user.is_binary and provider.is_binary):
            return again
        earlier = [fault for fault in earlier if fault.is_native]
        subject = self._identities([user, provider]), earlier
        faults = self._cache.judged(f"{user} with {provider}", subject, work).faults
        return self.pair(user, provider, earlier) if self._drops_a_label(faults, [user, provider]) else faults

    def probe(self, seen: Sighting, user: PackageFile, provider: PackageFile) -> Sequence[Fault]:
        if seen.at_a_glance:
            is_for_loader = seen.fault.need == SYMBOL and seen.fault.symbols
            if not (is_for_loader and user in seen.files and self._target.rules.package(provider.name).unstable):
                return ()
        elif not seen.fault.is_native:
            return self.names.again(seen.fault, user, provider)
        if not (user.is_binary and provider.is_binary):
            return ()

        def work() -> LinkReport:
            from abisolve.link.analysis.probes import probe_for

            if seen not in self._probes:
                packages = {package.name: package for package in self._opened(seen.files)}
                self._probes[seen] = probe_for(self._context, seen.fault, packages, at_a_glance=seen.at_a_glance)
            fault = self._probes[seen](*self._opened([user, provider]))
            return LinkReport(faults=(fault,) if fault else ())

        subject = "probe", self._identities([*seen.files, user, provider]), seen.fault, seen.at_a_glance
        faults = self._cache.judged(f"{user} with {provider}", subject, work).faults
        return self.probe(seen, user, provider) if self._drops_a_label(faults, [user, provider]) else faults

    def is_not_built_for(self, user: PackageFile, provider: PackageFile, series: Collection[Series]) -> bool:
        """Whether a wheel's symbols show that it was built against no release of some series of its provider.

        Only builds like the provider's are compared. A wheel for the other ABI of std::string shows nothing.
        """
        versions = (v for v in self._repository.versions(provider.name) if v.release[:2] in series)
        alike = (v for v in versions if v.local == provider.version.local and not v.is_prerelease)
        releases = [file for version in alike for file in self._repository.files(provider.name, version)[:1]]
        return bool(releases) and all(any(map(_lacks_symbols, self.pair(user, file, ()))) for file in releases)

    def _drops_a_label(self, faults: Iterable[Fault], files: Iterable[PackageFile]) -> bool:
        """Stop believing a local version that is behind one of these faults, if the wheel's symbols disprove it."""
        by_name = {file.name: file for file in files}
        for fault in faults:
            if fault.cause and fault.cause.kind is Cause.BUILT_AGAINST:
                user, provider = by_name.get(fault.package), by_name.get(fault.providers[0])
                if user and provider and self._is_mislabelled(user, provider):
                    self._mislabelled.add(package := self._repository.package(user))
                    self._views.drop_label(package)
                    return True
        return False

    def _is_mislabelled(self, user: PackageFile, provider: PackageFile) -> bool:
        from abisolve.link.analysis.evidence.built_against import labelled_series

        series = labelled_series(provider.name, user.version.local or "")
        # No index is asked about what is installed.
        if user.is_installed or self._repository.package(user) in self._mislabelled:
            return False
        with suppress(AccessError):  # the label stands, as long as nothing can be read against it
            is_for_another = series and provider.version.release[:2] not in series
            return bool(is_for_another) and self.is_not_built_for(user, provider, series)
        return False

    def environment(self, files: Iterable[PackageFile], requires: Mapping[str, Sequence[str]]) -> Environment:
        """These files, for questions to the analysis that are not cached."""
        from abisolve.link.analysis.package_set import Environment

        return Environment(self._context, self._opened(file for file in files if file.is_binary), requires)

    def package(self, file: PackageFile) -> Package:
        """A file's package as the target sees it. An `environment` holds this same object."""
        return self._views.of(self._repository.package(file))

    def contemporaries(self, file: PackageFile, provider: str) -> Sequence[Series]:
        return contemporaries(file, provider, self._repository)

    def has_object(self, file: PackageFile, path: str) -> bool:
        if path.endswith(".py"):
            return self.names.has_module(file, path)
        return stem(module_path(path)) in {stem(module_path(other)) for other in self._objects(file)}

    def has_much_less_code(self, file: PackageFile, other: PackageFile) -> bool:
        size, other_size = (
            code.listing.python_bytes if code else 0 for code in map(self._repository.code_of, (file, other))
        )
        return 2 * size + _TRIFLING_BYTES < other_size

    @cached_method
    def is_native(self, file: PackageFile) -> bool:
        if objects := self._objects(file):
            return not all(is_foreign(path, self._target.interpreter.suffixes) for path in objects)
        is_for_a_platform = file.is_wheel and is_platform_wheel(file.filename)
        return is_for_a_platform and self._repository.package(file).listing.may_have_programs

    @cached_method
    def import_role(self, file: PackageFile, path: str) -> ImportRole:
        if not path or path.endswith(".py"):
            return self.names.import_role(file, path) if path else "main"
        return self.environment([file], {}).roles(self.package(file)).failure_role(path)

    @cached_property
    def _context(self) -> LinkContext:
        from abisolve.link.analysis.package_set import LinkContext

        return LinkContext(self._target)

    @cached_property
    def _gpu(self) -> Gpu:
        return self._target.gpu or detected()

    def _gpu_faults(
        self, files: Sequence[PackageFile], requires: Mapping[str, Sequence[str]], names: Sequence[str]
    ) -> Sequence[Fault]:
        """The faults and warnings of some of these files on the GPU. They are cached apart from the links."""
        gpu, target = self._gpu, self._target
        if not gpu.is_known:
            return ()

        def work() -> LinkReport:
            from abisolve.link.analysis.gpu.runnable import gpu_faults

            is_unusual = target.is_auto and target.backend and not is_usually_for(gpu, target.backend)
            found = gpu_faults(self.environment(files, requires), names, gpu, target.backend if is_unusual else None)
            return LinkReport(faults=tuple(found))

        subject = gpu, target.is_auto, self._identities(files), requires, names
        faults = self._cache.judged(f"{listed(names)} on {gpu}", subject, work).faults
        if target.gpu:
            return faults
        # The GPU was only detected. A lock may well be for another machine, so its faults rule nothing out.
        advice = GpuCause.ONLY_DETECTED(driver=gpu.driver, architectures=gpu.architectures, backend=target.backend)
        return [
            fault._replace(is_warning=True, is_detected=True, condition=fault.condition if fault.is_warning else advice)
            for fault in faults
        ]

    def _objects(self, file: PackageFile) -> Iterable[str]:
        return self.package(file).listing.objects if file.is_binary else ()

    def _identities(self, files: Sequence[PackageFile]) -> list[str]:
        packages = list(map(self._repository.package, files))
        unhashed = [package for package in packages if not (package.file.sha256 or package.file.is_installed)]
        list(self._repository.session.lookups.map(lambda package: package.identity, unhashed))
        return [package.identity + " unlabelled" * (package in self._mislabelled) for package in packages]

    def _opened(self, files: Iterable[PackageFile]) -> list[Package]:
        """The packages, with their lists of files read. This frees the tables of the releases that they replace."""
        packages = list(map(self._repository.package, files))
        fresh = [package for package in packages if package not in self._in_memory]
        for package in fresh:
            self._repository.read_ahead.objects_after(package.file)
        list(self._repository.session.lookups.map(lambda package: package.listing, fresh))
        names = {package.name for package in packages}
        replaced = {package for package in self._in_memory if package.name in names}.difference(packages)
        for package in replaced:
            package.release()
        self._in_memory = (self._in_memory - replaced).union(packages)
        return list(map(self._views.of, packages))
