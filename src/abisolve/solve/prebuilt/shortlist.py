"""The few of a project's prebuilt wheels that are worth a solve beside one torch.

A name, or the page that a wheel is on, claims a torch and an accelerator. Wheels whose claims fit are handed to the
solver unread, and it judges them. A claim may be wrong, so the nearest others are read, and join if they link.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abisolve.data.project_names import TORCH
from abisolve.link.analysis.evidence.built_against import Series, labelled_series, tied_objects
from abisolve.model.accelerators import Build, labelled
from abisolve.model.errors import AccessError, CorruptError
from abisolve.model.filenames import parse_version
from abisolve.model.package_file import PackageFile
from abisolve.model.requires_dist import is_exact
from abisolve.model.rules import PrebuiltRule
from abisolve.model.target import Target
from abisolve.packages.publishers import PageFields, PageWheels, Publishers, has_field
from abisolve.packages.repository import Repository
from abisolve.resolve.problem import Problem
from abisolve.solve.limits import Limits, release_of
from abisolve.solve.linking.linker import Linker
from abisolve.solve.prebuilt.torch_builds import TorchBuild, torch_build
from abisolve.util.caching import cached_method
from abisolve.util.grouping import grouped, unique

_SERIES_SHOWN = 3
_RIVALS = 4  # the wheels of one release that are read to find one for a GPU


class Effort(NamedTuple):
    """How far to look."""

    releases: int = 5  # of the project, where each has a page. GitHub allows 60 requests an hour
    misfits: int = 3  # the wheels that are read though named for another torch. Twice as many for another accelerator
    with_neighbours: bool = False  # also the pages of other minor versions of CUDA
    with_other_series: bool = False  # also the pages of the series of torch before and after
    is_hasty: bool = False  # look no further than the first release whose claims fit


class Claim(NamedTuple):
    """What a wheel's name, or else its page, says that it was built for."""

    series: Sequence[Series]  # of torch; several if the name can be read in several ways
    build: Build | None

    def fits(self, torch: TorchBuild | None) -> bool:
        if torch is None:
            return True
        return self.is_for_series(torch) and (self.build is None or self.build.agrees_with(torch.build))

    def is_for_series(self, torch: TorchBuild) -> bool:
        return not self.series or torch.file.version.release[:2] in self.series

    def distance(self, torch: TorchBuild | None) -> tuple[bool, int, bool, int]:
        """A key that is smaller for a claim that is nearer to a torch."""
        if torch is None:
            return False, 0, False, 0
        version, build = torch.file.version, self.build or torch.build
        steps = (abs((major - version.major) * 100 + minor - version.minor) for major, minor in self.series)
        later = (build.minor or 0) - (torch.build.minor or 0) if build.minor is not None else 0
        return not build.agrees_with(torch.build), min(steps, default=0), later > 0, abs(later)


class Offer(NamedTuple):
    """A prebuilt wheel that the target can install."""

    file: PackageFile
    claim: Claim


class Availability(NamedTuple):
    """What the names of some wheels for one series of torch say."""

    series: str  # empty if they name none
    builds: tuple[str, ...]
    pythons: tuple[str, ...]


class Shortlists:
    """Reads the pages that one solve needs, and picks from them."""

    def __init__(
        self,
        publishers: Publishers,
        repository: Repository,
        target: Target,
        linker: Linker | None,
        problem: Problem,
        limits: Limits,
    ) -> None:
        self.publishers, self._repository, self._target = publishers, repository, target
        self._linker, self._problem, self._limits = linker, problem, limits
        self.pages: dict[PackageFile, str] = {}  # the page of each wheel that was seen, as its rule spells it

    @cached_method
    def torch_build(self, file: PackageFile) -> TorchBuild:
        return torch_build(file, self._repository, self._target, self._linker)

    def depends_on_torch(self, name: str, specifier: SpecifierSet) -> bool:
        """Whether a project's pages or the names of its wheels say anything of torch or of an accelerator."""
        rules = self.publishers.rules_for(name)
        if any(has_field(rule, "torch") or has_field(rule, "backend") for rule in rules):
            return True
        return any(any(offer.claim) for offer in self._offers(name, specifier, None, Effort(is_hasty=True)))

    @cached_method
    def wheels(self, name: str, specifier: SpecifierSet, torch: TorchBuild | None, effort: Effort) -> list[PackageFile]:
        """The wheels to try, the likeliest first."""
        offers = sorted(self._offers(name, specifier, torch, effort), key=lambda offer: offer.claim.distance(torch))
        fitting = [offer.file for offer in offers if offer.claim.fits(torch)]
        if torch is None or self._linker is None:
            return fitting
        if torch.build != Build() and name not in self._problem.pins:
            fitting = self._gpu_build_first(fitting)
        pin, misfits = self._problem.pins.get(name), [offer for offer in offers if not offer.claim.fits(torch)]
        kept = [offer for offer in misfits if pin and offer.file.version == pin.version]
        if effort.is_hasty and fitting:
            newest = max(release_of(file.version) for file in fitting)
            misfits = [offer for offer in misfits if not pin and release_of(offer.file.version) > newest]
        # A name that is wrong about CUDA and one that is wrong about torch do not crowd each other out.
        kinds = grouped((offer.claim.is_for_series(torch), offer) for offer in misfits)
        nearest = (*kinds.get(True, [])[: 2 * effort.misfits], *kinds.get(False, [])[: effort.misfits])
        linking = [file for file, claim in unique([*kept, *nearest]) if self._is_sound(file, claim, torch)]
        # A wheel on the wrong page must not hide the right one of the same name.
        names = {file.filename for file in linking}
        hiding = [file for file in fitting if file.filename in names and self._linker.pair(file, torch.file, ())]
        return list(unique(file for file in (*fitting, *linking) if file not in hiding))

    def _gpu_build_first(self, files: list[PackageFile]) -> list[PackageFile]:
        """The files, led by one of the same release that is for a GPU, if the first only says that it is."""
        rivals = [file for file in files if release_of(file.version) == release_of(files[0].version)][:_RIVALS]
        found = (file for file in rivals if len(rivals) > 1 and not self._is_for_the_cpu(file))
        return list(unique([*islice(found, 1), *files]))

    def _is_for_the_cpu(self, file: PackageFile) -> bool:
        """Whether a wheel's objects show no accelerator."""
        assert self._linker is not None
        package = self._linker.package(file)
        return self._linker.environment([file], {}).build_of(package, list(package.listing.objects)) == Build()

    def _is_sound(self, file: PackageFile, claim: Claim, torch: TorchBuild) -> bool:
        """As `_links`. A damaged file or a dead link is no error, since it is named for something else."""
        try:
            return self._links(file, claim, torch)
        except CorruptError:
            return False
        except AccessError as error:
            if error.status not in (403, 404, 410):
                raise
            return False

    @cached_method
    def _links(self, file: PackageFile, claim: Claim, torch: TorchBuild) -> bool:
        """Whether a wheel suits a torch in spite of its claim."""
        linker = self._linker
        assert linker is not None
        if not torch.file.is_binary:
            return False
        environment, package = linker.environment([file], {}), linker.package(file)
        paths = list(package.listing.objects)
        # A build for the CPU links beside any torch, and then fails at the first tensor on a GPU.
        if claim.build == Build() != torch.build and self._is_for_the_cpu(file):
            return False
        # The judge would say the same of a wheel for another series, once it had read torch's libraries.
        framework = linker.package(torch.file)
        is_tied = not claim.is_for_series(torch) and tied_objects(environment, package, paths, framework)
        if is_tied and not linker.is_not_built_for(file, torch.file, claim.series):
            return False
        return not linker.pair(file, torch.file, ())

    def _offers(self, name: str, specifier: SpecifierSet, torch: TorchBuild | None, effort: Effort) -> list[Offer]:
        """The usable wheels that a specifier admits, from the newest release to the oldest."""
        offers: list[Offer] = []
        version, backends = (torch.file.version, torch.backends(effort.with_neighbours)) if torch else (None, [])
        pin = self._problem.pins.get(name)
        for rule in self.publishers.rules_for(name):
            torches = [version]
            if version and effort.with_other_series and has_field(rule, "torch"):
                torches += (Version(f"{version.major}.{n}.0") for n in (version.minor - 1, version.minor + 1) if n >= 0)
            pages = (self._pages(name, specifier, rule, one, backends, effort.releases) for one in torches)
            for fields, page in chain.from_iterable(pages):
                files = [file for file in page.usable if self._admits(specifier, name, file.version)]
                files = [
                    f for f in files if f.yanked is None or is_exact(specifier) or (pin and pin.version == f.version)
                ]
                found = [Offer(file, _claim(file.version, fields)) for file in files]
                self.pages.update((file, rule.page) for file in files if file not in self.pages)
                offers += found
                if effort.is_hasty and any(offer.claim.fits(torch) for offer in found):
                    break
        versions = unique(offer.file.version for offer in offers)
        allowed = {*specifier.filter(versions, prereleases=self._problem.prereleases or None), pin and pin.version}
        offers = [offer for offer in offers if offer.file.version in allowed]
        return sorted(offers, key=lambda offer: release_of(offer.file.version), reverse=True)

    def _admits(self, specifier: SpecifierSet, name: str, version: Version) -> bool:
        allowed = self._limits.releases.get(name)
        return specifier.contains(version, prereleases=True) and (allowed is None or release_of(version) in allowed)

    def _pages(
        self,
        name: str,
        specifier: SpecifierSet,
        rule: PrebuiltRule,
        torch: Version | None,
        backends: Sequence[str],
        releases: int,
    ) -> Iterator[tuple[PageFields, PageWheels]]:
        """Each of a rule's pages for one torch, read as it is reached."""
        versions = self._releases(name, specifier)[:releases] if has_field(rule, "version") else [None]
        for version in versions:
            for backend in backends if has_field(rule, "backend") else [None]:
                fields = PageFields(version, torch if has_field(rule, "torch") else None, backend)
                yield fields, self.publishers.wheels(name, rule, fields)

    def _releases(self, name: str, specifier: SpecifierSet) -> list[Version]:
        """The releases whose pages are worth a request: the pinned one, the kept one, and then the index's."""
        pin, project = self._problem.pins.get(name), self._repository.project(name)
        exact = (parse_version(part.version) for part in specifier if part.operator in ("==", "==="))
        listed = specifier.filter(
            filter(project.filenames, project.versions), prereleases=self._problem.prereleases or None
        )
        versions = filter(None, (*exact, pin and pin.version, *listed))
        return list(unique(release_of(version) for version in versions if self._admits(specifier, name, version)))

    @cached_method
    def available(self, name: str, specifier: SpecifierSet) -> tuple[Availability, ...]:
        """For which torches and Pythons a project has wheels on the target's platform, whatever the request allows."""
        found: dict[Series | None, tuple[set[str], set[str]]] = {}
        platforms = {*self._target.interpreter.platform.tags, "any"}
        for rule in self.publishers.rules_for(name):
            varies = has_field(rule, "torch") or has_field(rule, "backend")
            for torch, backends in self._each_series(found) if varies else [(None, ())]:
                for fields, page in self._pages(name, specifier, rule, torch, backends, Effort().releases):
                    for version, filename in page.names:
                        *_, python, _, platform = filename.removesuffix(".whl").split("-")
                        if self._admits(specifier, name, version) and not platforms.isdisjoint(platform.split(".")):
                            claim = _claim(version, fields)
                            builds, pythons = found.setdefault(next(iter(claim.series), None), (set(), set()))
                            builds.update([str(claim.build)] if claim.build else ())
                            pythons.update(re.findall(r"(?<=cp3)\d+", python))
                if len(found) >= _SERIES_SHOWN:
                    break
        return tuple(
            Availability(
                ".".join(map(str, series or ())),
                tuple(sorted(builds)),
                tuple(f"3.{n}" for n in sorted(pythons, key=int)),
            )
            for series, (builds, pythons) in sorted(found.items(), key=lambda item: item[0] or (0, 0), reverse=True)
        )

    def _each_series(self, found: Sized) -> Iterable[tuple[Version, Sequence[str]]]:
        """The newest release of each series of torch, with its backend and the CPU's. `found` grows meanwhile."""
        seen: set[tuple[int, ...]] = set()
        backends: Sequence[str] = ()
        for version in self._repository.versions(TORCH):
            if version.release[:2] not in seen and not version.is_prerelease:
                # A series that has no file for this Python is likely to have the backend of the next one.
                for file in islice(self._repository.files(TORCH, version), 1):
                    backends = self.torch_build(file).backends(with_neighbours=bool(found) or len(seen) < _SERIES_SHOWN)
                seen.add(version.release[:2])
                yield version, unique([*backends, "cpu"])


def _claim(version: Version, fields: PageFields) -> Claim:
    label = version.local or ""
    of_page = [(fields.torch.major, fields.torch.minor)] if fields.torch else []
    return Claim(tuple(labelled_series(TORCH, label) or of_page), labelled(label) or labelled(fields.backend or ""))
