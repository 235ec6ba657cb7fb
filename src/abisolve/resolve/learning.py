"""The conflicts that a solve has found so far, kept so that no search picks the same files again."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

from packaging.version import Version

from abisolve.model.faults import SIDE_ROLES, SYMBOL, Fault, LinkReport, is_binding, is_minor
from abisolve.model.package_file import PackageFile
from abisolve.resolve.candidates import CandidateFinder
from abisolve.resolve.problem import Conflict, LinkJudge, Selection, Sighting
from abisolve.resolve.reasons import GaveUp
from abisolve.util.graphs import reachable
from abisolve.util.grouping import grouped

MAX_CHECKS = 300  # of a whole environment
MAX_PAIRS = 3000
MAX_CHECKS_WITHOUT_GAPS = 20
FEW_COMBINATIONS = 30  # up to so many, the releases in a fault are judged in full, and its gap is not used
_SIGHTINGS_KEPT = 3

Edge = tuple[str, str]  # a project, and one that it links against
_Need = tuple[str, object]  # a kind of need, and one symbol, library or other name of that kind


class UnmetNeeds:
    """What each release of one project is known to need, and each release of one provider to lack.

    If one release needs a name and another lacks it, the two conflict, though they were never judged together.
    """

    def __init__(self, linker: LinkJudge, may_glance: bool) -> None:
        self._linker, self._may_glance = linker, may_glance
        self._sightings: list[Sighting] = []  # the latest first
        self._needs: dict[PackageFile, dict[_Need, Fault]] = defaultdict(dict)
        self._lacks: dict[PackageFile, set[_Need]] = defaultdict(set)
        self.lacking: dict[_Need, set[PackageFile]] = defaultdict(set)  # the same, by what is lacked
        self.glanced: set[tuple[PackageFile, ...]] = set()  # the pairs that were ruled out by one library alone

    def add(self, seen: Sighting, user: PackageFile, provider: PackageFile) -> None:
        """Learn from a fault that was found when these two files were judged in full."""
        others = [old for old in self._sightings if old.fault.failing_object != seen.fault.failing_object]
        self._sightings = [seen, *others][:_SIGHTINGS_KEPT]
        self._note(seen.fault, user, provider)

    def between(self, user: PackageFile, provider: PackageFile) -> Fault | None:
        """A fault of two files: one that follows from what is known of each, or else one that a probe finds."""
        needs = self._needs[user]
        if unmet := needs.keys() & self._lacks[provider]:
            fault = next(fault for need, fault in needs.items() if need in unmet)
            return fault.lacking_only({item for kind, item in unmet if kind == fault.need})
        if found := self._may_glance and self.probe(user, provider, at_a_glance=True):
            self.glanced.add((user, provider))
        return found or self.probe(user, provider)

    def probe(self, user: PackageFile, provider: PackageFile, *, at_a_glance: bool = False) -> Fault | None:
        """The first of the faults that were seen which shows with these two files too."""
        for seen in self._sightings:
            for fault in self._linker.probe(seen._replace(at_a_glance=at_a_glance), user, provider):
                self._note(fault, user, provider)
                return fault
        return None

    def _note(self, fault: Fault, user: PackageFile, provider: PackageFile) -> None:
        for need in ((fault.need, item) for item in fault.missing):
            self._needs[user][need] = fault
            self._lacks[provider].add(need)
            self.lacking[need].add(provider)


class LearnedConflicts:
    """The sets of files that are known not to link. They are true of the files, so they serve every search of a run.

    A fault's gap lets conflicts of other releases be presumed from a cheap probe. Without `use_gaps`, each conflict is
    one that was judged in full. With `may_glance`, a probe first looks at just one library of the provider.
    """

    def __init__(
        self, linker: LinkJudge, finder: CandidateFinder, use_gaps: bool = True, may_glance: bool = True
    ) -> None:
        self.linker, self.finder = linker, finder
        self.conflicts: list[Conflict] = []
        self.by_file: dict[PackageFile, list[Conflict]] = defaultdict(list)
        self.of_pair: dict[tuple[PackageFile, ...], list[Conflict]] = {}  # those of exactly two files, by both
        self.of_other_sizes: dict[PackageFile, list[Conflict]] = {}  # the rest, by each of their files
        self.added: dict[PackageFile, dict[str, Fault]] = {}  # the projects that a file needs and does not name
        self.edges: dict[Edge, None] = {}  # the search judges the pairs of files on these
        self.failed: dict[str, Version] = {}  # the newest version of each project whose native code took part
        self.failed_pure: dict[str, Version] = {}  # the same where only Python names were at fault
        self.lacking_names: dict[str, dict[PackageFile, None]] = defaultdict(dict)  # the files that need those
        self.unknown: set[PackageFile] = set()  # files with objects that cannot be read
        self.needs_other_kernels: set[str] = set()  # the projects of which a file could not run on the GPU
        self.graph: dict[str, set[str]] = defaultdict(set)  # the dependencies in all sets that were checked
        self._use_gaps, self._may_glance = use_gaps, may_glance
        self._linking: dict[PackageFile, int] = defaultdict(int)  # how many of a file's objects were seen to link
        self._reports: dict[frozenset[object], LinkReport] = {}
        self._judged: set[tuple[PackageFile, PackageFile]] = set()
        self._judged_alone: set[PackageFile] = set()
        self._judged_in_full = 0
        self._cuda_clashes: list[Conflict] = []
        self._gaps: set[Edge] = set()  # those in which the loader has missed something
        self._unmet: dict[Edge, UnmetNeeds] = {}
        self._sightings: dict[tuple[Fault, tuple[PackageFile, ...]], Sighting] = {}  # by a conflict's fault and files
        self._latest: dict[tuple[PackageFile, str], Sequence[Fault]] = {}  # of a file, against one project

    @property
    def extent(self) -> tuple[int, ...]:
        """A value that changes when another project or link takes part, and with it the order of a search."""
        return len(self.edges), len(self.failed), len(self.failed_pure)

    @property
    def precedence(self) -> list[Edge]:
        """The edges, each with the project first that keeps its best version. Of two CUDAs, the newer gives way."""
        turned = {
            clash.faults[0].involved for clash in self._cuda_clashes if clash.faults[0].behind != clash.files[0].name
        }
        return [(provider, user) if (user, provider) in turned else (user, provider) for user, provider in self.edges]

    def check(self, selection: Selection) -> LinkReport:
        """The report on a whole set of files. Raise GaveUp if too many sets have been checked."""
        key = frozenset((file, *selection.requires[name]) for name, file in selection.files.items())
        if key not in self._reports:
            if len(self._reports) >= (limit := MAX_CHECKS if self._use_gaps else MAX_CHECKS_WITHOUT_GAPS):
                raise GaveUp(limit, "sets")
            early = tuple(self.linker.early_faults(selection.files, selection.requires))
            report = LinkReport(faults=early) if early else self.linker.check(selection.files, selection.requires)
            self._reports[key] = report
            self._linking.update((selection.files[name], count) for name, count in report.linking_objects().items())
            for name, others in selection.requires.items():
                self.graph[name].update(others)
        return self._reports[key]

    def judge_alone(self, file: PackageFile) -> None:
        """Learn whether a file runs on the GPU, once another of its project has not. That spares a whole check."""
        if file.name in self.needs_other_kernels and file not in self._judged_alone:
            self._judged_alone.add(file)
            self.learn(self.linker.gpu_faults(file), {file.name: file})

    def judge_pair(self, user: PackageFile, provider: PackageFile, *, in_full: bool) -> None:
        """Learn whether two files conflict. Unless `in_full`, projects that have known gaps are only probed."""
        if (user, provider) in self._judged:
            return
        for clash in self._cuda_clashes:
            if _is_as_far_apart(clash, user, provider):
                self._judged.add((user, provider))
                self._record(Conflict((user, provider), clash.faults, presumed=True))
                return
        unmet = self._unmet.get((user.name, provider.name))
        if unmet and not in_full and (fault := unmet.between(user, provider)):
            self._record(_narrowed(fault, user, provider))
        if in_full or not unmet:
            if self._judged_in_full >= MAX_PAIRS:
                raise GaveUp(MAX_PAIRS, "pairs")
            self._judged_in_full += 1
            self._judged.add((user, provider))
            faults = self.linker.pair(user, provider, self._latest.get((user, provider.name), ()))
            self.learn(faults, {user.name: user, provider.name: provider})

    def in_full(self, conflict: Conflict) -> Conflict:
        """A conflict with all that is missing, for a message. One that was found at a glance is probed again."""
        user, provider = conflict.files[0], conflict.files[-1]
        unmet = self._unmet.get((user.name, provider.name))
        fault = unmet.probe(user, provider) if unmet and conflict.presumed and conflict.files in unmet.glanced else None
        return _narrowed(fault, user, provider) if fault else conflict

    def confirms_glances(self) -> bool:
        """Whether the oldest release that a glance ruled out for each user fails a full probe, or as a pair, too.

        A function that left its library for another would be found there, next to the releases that still have it.
        """
        for unmet in self._unmet.values():
            for user, providers in grouped((user, provider) for user, provider in unmet.glanced).items():
                oldest = min(providers, key=lambda file: (file.version, file.filename))
                if unmet.probe(user, oldest):
                    continue
                faults = self.linker.pair(user, oldest, self._latest.get((user, oldest.name), ()))
                if not any(self.binds(fault, user) for fault in faults):
                    return False
        return True

    def ruled_out_by(self, conflict: Conflict) -> Collection[PackageFile]:
        """Other files of a conflict's provider that are known to fail its first file in the same way."""
        unmet = self._unmet.get((conflict.files[0].name, conflict.files[-1].name))
        if not unmet or len(conflict.faults) != 1:
            return ()
        [fault] = conflict.faults
        return max((unmet.lacking[fault.need, item] for item in fault.missing), key=len, default=set())

    def recurs(self, conflict: Conflict, other: PackageFile) -> bool:
        """Whether a conflict is still there when `other` takes the place of its project's file."""
        files = {file.name: file for file in conflict.files} | {other.name: other}
        for fault in conflict.faults:
            if (seen := self._sightings.get((fault, conflict.files))) and (gap := fault.gap):
                in_gap = other.name in (gap.user, gap.provider)
                if in_gap and self.linker.probe(seen, files[gap.user], files[gap.provider]):
                    return True
        if len(files) != 2:
            return False
        user, provider = files.values()
        faults = self.linker.pair(user, provider, conflict.faults)
        return any(self.binds(fault, files[fault.package]) for fault in faults)

    def binds(self, fault: Fault, file: PackageFile) -> bool:
        """Whether a fault of a file rules anything out."""
        return is_binding(fault, self.finder.problem.allow_unlinked, partial(self.linker.import_role, file))

    def learn(self, faults: Iterable[Fault], files: Mapping[str, PackageFile]) -> None:
        """Record the faults of these files as conflicts, or as projects to add."""
        faults = [fault for fault in faults if self.binds(fault, files[fault.package])]
        self.needs_other_kernels.update(f.package for f in faults if f.basis == "gpu" and not f.libraries)
        incomplete = {fault.package for fault in faults if fault.add}
        groups: dict[tuple[str, ...], list[Fault]] = defaultdict(list)
        for fault in faults:
            if fault.add:
                self.added.setdefault(files[fault.package], {}).setdefault(fault.add, fault)
                self.edges[fault.package, fault.add] = None
                self._involve(files[fault.package], [fault], is_user=not fault.is_native)
            elif fault.certain or fault.package not in incomplete:
                groups[fault.involved].append(fault)
        for involved, same in groups.items():
            conflict = Conflict(tuple(files[name] for name in involved), tuple(same))
            self._record(conflict)
            if any(fault.behind for fault in same):
                self._cuda_clashes.append(conflict._replace(faults=tuple(fault for fault in same if fault.behind)))
            sightings = list(self._sightings_in(same, files))
            self._sightings.update(((seen.fault, conflict.files), seen) for seen in sightings)
            self._gaps.update((f.gap.user, f.gap.provider) for f in same if f.gap and f.need == SYMBOL)
            is_narrowed = sightings and self._are_many(conflict.files)
            for seen in reversed(sightings) if is_narrowed else ():
                self._learn_gap(seen, files)
            if not is_narrowed or len(involved) == 2:
                self.edges.update(dict.fromkeys((involved[0], other) for other in involved[1:]))

    def follow_chains(self, links: Sequence[Fault], files: Mapping[str, PackageFile]) -> None:
        """Where a conflict has spread along a chain of projects, have the search judge the rest of that chain too.

        Otherwise each further link would cost a check of a whole set. `links` come from the report on these `files`.
        """
        middle = {user for user, _ in self._gaps} & {provider for _, provider in self._gaps}
        edges = {(link.gap.user, link.gap.provider): link for link in links if link.gap}
        chain = [*edges, *self._gaps]  # an object that lacks a library has no link to it
        above, below = reachable(middle, grouped((b, a) for a, b in chain)), reachable(middle, grouped(chain))
        for (user, provider), link in edges.items():
            is_new = (provider in above or user in below) and (user, provider) not in self.edges
            # What a probe finds rules a release out, so it must not be about a module that may fail.
            file = files[link.package]
            is_needed = is_new and self.binds(link, file) and self.linker.import_role(file, link.root) == "main"
            for seen in self._sightings_in([link], files) if is_needed else ():
                self.edges[user, provider] = None
                if self._are_many(seen.files):
                    self._unmet[user, provider] = unmet = UnmetNeeds(self.linker, self._may_glance)
                    unmet.add(seen, files[user], files[provider])

    def suspect(self, user: PackageFile, provider: PackageFile) -> None:
        """Make the search judge two projects in pairs, as if these files had failed, but rule nothing out."""
        self.edges[user.name, provider.name] = None
        self._involve(user, ())
        self._involve(provider, ())

    def failing_side_modules(self, file: PackageFile) -> list[str]:
        """A file's failing objects, if they fail through no other package and its main import loads none of them."""
        conflicts = self.by_file.get(file, ())
        faults = [fault for conflict in conflicts for fault in conflict.faults]
        alone = all(len(conflict.files) == 1 for conflict in conflicts)
        if alone and is_minor(faults, self._linking[file], partial(self.linker.import_role, file)):
            return sorted({fault.root for fault in faults})
        return []

    def _are_many(self, files: Iterable[PackageFile]) -> bool:
        """Whether these files' projects have so many combinations of releases that they are probed."""
        releases = (len(self.finder.repository.versions(file.name)) for file in files if file.source)
        return self._use_gaps and math.prod(releases) > FEW_COMBINATIONS

    def _sightings_in(self, faults: Sequence[Fault], files: Mapping[str, PackageFile]) -> Iterator[Sighting]:
        """Those of some faults that can be probed for in other releases."""
        for fault in faults:
            if (gap := fault.gap) is None or not files.keys() >= set(gap.loaded):
                continue
            # A conflict between two libraries would still count after the side module that loads them was given up.
            if gap.user == fault.package or self.linker.import_role(files[fault.package], fault.root) not in SIDE_ROLES:
                yield Sighting(fault, tuple(files[name] for name in dict.fromkeys([*gap.loaded, gap.provider])))

    def _learn_gap(self, seen: Sighting, files: Mapping[str, PackageFile]) -> None:
        gap = seen.fault.gap
        assert gap is not None
        edge, user, provider = (gap.user, gap.provider), files[gap.user], files[gap.provider]
        self._unmet.setdefault(edge, UnmetNeeds(self.linker, self._may_glance)).add(seen, user, provider)
        self.edges[edge] = None
        if seen.fault.involved != edge:
            self._record(_narrowed(seen.fault, user, provider))

    def _record(self, conflict: Conflict) -> None:
        user = conflict.files[0]
        is_pair = len(conflict.files) == 2
        if conflict in (self.of_pair.get(conflict.files, ()) if is_pair else self.of_other_sizes.get(user, ())):
            return
        self.conflicts.append(conflict)
        if is_pair:
            self.of_pair.setdefault(conflict.files, []).append(conflict)
        if not conflict.presumed:
            self._latest[user, conflict.files[-1].name] = conflict.faults
        for file in conflict.files:
            self.by_file[file].append(conflict)
            if not is_pair:
                self.of_other_sizes.setdefault(file, []).append(conflict)
            self._involve(file, conflict.faults, is_user=file is user)

    def _involve(self, file: PackageFile, faults: Sequence[Fault], is_user: bool = False) -> None:
        """Note that a file took part in some faults, so that no search falls back from it: see fallbacks.py."""
        if faults and not any(fault.is_native for fault in faults):
            if file.is_binary:
                self.failed_pure[file.name] = max(file.version, self.failed_pure.get(file.name, file.version))
            if is_user:
                self.lacking_names[file.name][file] = None
            # A provider's pure wheel must have the names, which is proof enough. protobuf 3.20 has no other for 3.11.
            if not (is_user and self.linker.is_native(file)):
                return
        # A wheel whose only module is for another interpreter was meant to be native all the same.
        is_newest = file.name not in self.failed or file.version > self.failed[file.name]
        if is_newest and (is_user or self.linker.is_native(file)):
            self.failed[file.name] = file.version


def _is_as_far_apart(clash: Conflict, user: PackageFile, provider: PackageFile) -> bool:
    """Whether two files must differ in their CUDA as those of a conflict do. No project goes back to an older CUDA.

    That spares a read of every earlier release of the package that is behind already.
    """

    def is_no_nearer(seen: PackageFile, file: PackageFile) -> bool:
        is_further = file.version < seen.version if seen.name == clash.faults[0].behind else file.version > seen.version
        return file == seen or (file.name == seen.name and is_further)

    return (user, provider) != clash.files and all(map(is_no_nearer, clash.files, (user, provider)))


def _narrowed(fault: Fault, user: PackageFile, provider: PackageFile) -> Conflict:
    """A fault as a conflict of the two files of its gap."""
    root = fault.root if fault.package == user.name else fault.failing_object
    involved = user.name, provider.name
    fault = fault._replace(package=user.name, root=root, involved=involved, providers=(provider.name,))
    return Conflict((user, provider), (fault,), presumed=True)
