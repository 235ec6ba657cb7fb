"""Follow the imports of an environment from its roots, and make faults of the names that are not there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

from abisolve.data.project_names import MODULE_PROJECTS
from abisolve.data.standard_library import dropped_in
from abisolve.facts.extract.names.module_needs import IF_ABSENT
from abisolve.facts.extract.names.needs import PythonNeeds, is_file, is_public, parents_of, top_of
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import Names, Unmet, needs_of
from abisolve.model.faults import PYTHON_NAME, Fault, Gap
from abisolve.model.package import Package
from abisolve.model.remarks import Cause
from abisolve.model.requires_dist import requirements_on
from abisolve.util.graphs import breadth_first, reachable
from abisolve.util.grouping import grouped

File = tuple[Package, str]
Mapper = Callable[[Callable[[Any], object], Iterable[Any]], Iterable[object]]  # `map`, or one that works in parallel
# Why a file is imported:
#   needed  the main import of a requested package leads to it
#   code    the user's own code does
#   script  a console script of a requested package does
#   other   the main import or a script of another package does
#   public  a public module of a requested package does
_Reason = Literal["needed", "code", "script", "other", "public"]


def entries_of(
    facts: PythonNeeds, path: str, platform: int, lacking: Callable[[str, str], str] = lambda *_: ""
) -> Iterator[str]:
    """The files, each after a slash, and the names that one file takes on a platform. Its parents come first.

    Of a name that is tried and its fallback, `lacking` gives the one to report if both are absent.
    """
    yield from (f"/{parent}" for parent in parents_of(path) if parent in facts.imports)
    for entry in facts.imports.get(path, ()):
        name, _, platforms = entry.partition(" ")
        name, _, tried = name.partition(IF_ABSENT)
        if (not platforms or int(platforms, 16) & platform) and (name := lacking(tried, name) if tried else name):
            yield name


def name_fault(user: Package, root: str, path: str, provider: Package, names: Iterable[str]) -> Fault:
    """The fault of a file that takes names which a provider lacks. With no root, the package is of no use without."""
    pair = user.name, provider.name
    fault = Fault(user.name, root, path, pair, (provider.name,), tuple(sorted(names)), basis="evidence")
    return fault._replace(need=PYTHON_NAME, gap=Gap(*pair, pair))


def fault_again(seen: Fault, user: Package, provider: Package, platform: int) -> Fault | None:
    """A fault as two other releases have it. It was proved once, so a name that is not seen is absent."""
    facts, namespace = needs_of(user), Namespace([provider], Presence.UNSEEN)

    def fallback_if_unseen(tried: str, fallback: str) -> str:
        return fallback if _are_unseen(namespace, tried, fallback) else ""

    def imported(path: str) -> Iterator[str]:
        return (entry[1:] for entry in entries_of(facts, path, platform) if is_file(entry))

    # The need may have moved to another file. One that only another package's import leads to is taken to be reached.
    paths = breadth_first([seen.root] if seen.root else [seen.failing_object, *facts.main], imported)
    for path in sorted(paths, key=lambda path: path != seen.failing_object):
        taken = [entry for entry in entries_of(facts, path, platform, fallback_if_unseen) if not is_file(entry)]
        needs = {name: need[: len(name)] for name in seen.symbols for need in taken if _starts_with(need, name)}
        answers = {name: namespace.find(need) for name, need in needs.items()}
        # A module that this provider has no part of may have come from another package all along.
        is_owner = {name: bool(namespace.owners(top_of(name))) or answers[name].name == name for name in answers}
        if lacking := [name for name in answers if answers[name].presence <= Presence.UNSEEN and is_owner[name]]:
            return name_fault(user, seen.root, path, provider, lacking)
    return None


def _are_unseen(namespace: Namespace, *needs: str) -> bool:
    return all(namespace.find(need).presence <= Presence.UNSEEN for need in needs)


def _starts_with(need: str, name: str) -> bool:
    return f"{need.replace(':', '.')}.".startswith(f"{name}.")


class ImportWalk:
    """Visits each file that some root leads to, once. A fault belongs to the package that takes the name."""

    def __init__(self, names: Names, platform: int, mapper: Mapper = map) -> None:
        self._names, self._platform, self._map = names, platform, mapper
        self._seen: set[File] = set()
        self._at_a_glance = Namespace(names.packages.values(), Presence.UNSEEN)

    def faults(
        self, requested: Collection[str], vital: Collection[str] = (), of_code: Iterable[File] = ()
    ) -> Iterator[Fault]:
        """The faults and the warnings of all the roots, the gravest first. The `vital` packages must import too."""
        packages = self._names.users
        asked = [package for package in packages if package.name in requested]
        others = [package for package in packages if package.name not in requested]
        yield from self._walk("needed", ((p, path) for p in asked for path in needs_of(p).main))
        yield from self._walk("needed", ((p, path) for p in others if p.name in vital for path in needs_of(p).main))
        yield from self._walk("code", of_code)
        yield from self._walk("script", (file for p in asked for file in self._scripts(p, may_add=True)))
        yield from self._walk("other", ((p, path) for p in others for path in needs_of(p).main))
        yield from self._walk("other", (file for p in others for file in self._scripts(p, may_add=False)))
        yield from self._walk("public", (file for package in asked for file in self._public_modules(package)))

    def _scripts(self, package: Package, *, may_add: bool) -> list[File]:
        return self._not_for_extras(package, needs_of(package).scripts.values(), may_add=may_add)

    def _public_modules(self, package: Package) -> list[File]:
        """Those that lie in the main import's packages, the ones that matter most first."""
        facts = needs_of(package)
        folders = tuple(path.rpartition("/")[0] + "/" for path in facts.main)
        tops = tuple(folder.partition("/")[0] + "/" for folder in folders if folder != "/")
        paths = [path for path in facts.imports if path.startswith(tops) and is_public(path)]
        paths.sort(key=lambda path: (path not in facts.gateways, path.removesuffix("/__init__.py").count("/")))
        return self._not_for_extras(package, paths, may_add=False)

    def _not_for_extras(self, package: Package, paths: Iterable[str], *, may_add: bool) -> list[File]:
        """Those of a package's files that lead to no import of a package which it does not require."""
        facts, namespace = needs_of(package), self._names.namespace
        if not (paths := [path for path in paths if (package, path) not in self._seen]):
            return []
        required = self._names.dependencies(package)

        def is_for_an_extra(need: str) -> bool:
            top, dotted = top_of(need), need.replace(":", ".")
            if owners := namespace.owners(top):
                return not any(owner.name in required for owner in owners) and top not in facts.vendored
            if (project := MODULE_PROJECTS.get(top)) and not dropped_in(dotted):
                return project not in required and not (may_add and not requirements_on(package.metadata, project))
            return not dropped_in(dotted) and top not in facts.vendored

        importers = defaultdict(list)
        for path in (path for path in facts.imports if (package, path) not in self._seen):
            for entry in entries_of(facts, path, self._platform):
                if is_file(entry) or is_for_an_extra(entry):
                    importers[entry[1:] if is_file(entry) else ""].append(path)
        optional = reachable([""], importers)
        return [(package, path) for path in paths if path not in optional]

    def _walk(self, reason: _Reason, roots: Iterable[File]) -> Iterator[Fault]:
        """Go through the files that some roots lead to. A file's root is the first of its package to lead to it."""
        roots = list(roots)
        while roots:
            taken = [item for root in roots for item in self._visit(root)]
            needs = dict.fromkeys(need for *_, needs in taken for need in needs)
            # Each provider's modules are read in turn, and all providers at once.
            list(self._map(self._look_up, grouped((top_of(need), need) for need in needs).values()))
            for (package, root), path, some in taken:
                found = (self._names.unmet(package, need, must_have_worked=reason == "public") for need in some)
                yield from self._faults(reason, package, root, path, dict.fromkeys(filter(None, found)))
            files = (file for need in needs for file in self._names.namespace.find(need).files)
            roots = [file for file in dict.fromkeys(files) if file not in self._seen]

    def _lacking(self, user: Package, tried: str, fallback: str) -> str:
        """The one to report of two alternatives that are both absent. Mostly one is seen at once, with no proof."""
        if not _are_unseen(self._at_a_glance, tried, fallback):
            return ""
        if not ((first := self._names.unmet(user, tried)) and (second := self._names.unmet(user, fallback))):
            return ""
        return tried if first.dropped_in and not (second.provider or second.project) else fallback

    def _look_up(self, needs: Iterable[str]) -> None:
        for need in needs:
            self._names.namespace.find(need)

    def _visit(self, root: File) -> Iterator[tuple[File, str, list[str]]]:
        """Each new file of a root's package that it leads to, with the names that it takes."""
        package, facts, pending = root[0], needs_of(root[0]), [root[1]]
        for path in pending:
            if (package, path) not in self._seen:
                self._seen.add((package, path))
                entries = list(entries_of(facts, path, self._platform, partial(self._lacking, package)))
                pending += (entry[1:] for entry in entries if is_file(entry))
                yield root, path, [entry for entry in entries if not is_file(entry)]

    def _faults(self, reason: _Reason, user: Package, root: str, path: str, found: Iterable[Unmet]) -> Iterator[Fault]:
        """The faults of one file."""
        facts = needs_of(user)
        by_provider: Mapping[Package | None, list[Unmet]] = grouped((unmet.provider, unmet) for unmet in found)
        for provider, some in by_provider.items():
            if provider:
                yield name_fault(user, "" if reason == "needed" else root, path, provider, {each.name for each in some})
                continue
            is_entry = reason in ("needed", "code", "script") or (reason == "other" and root in facts.main)
            for name, _, minor, project in some:
                fault = Fault(user.name, "", path, (user.name,), basis="evidence", need=PYTHON_NAME)
                if project and is_entry:
                    cause = Cause.ABSENT_MODULE(module=name, project=project)
                    yield fault._replace(cause=cause, add=project, libraries=(name,))
                elif minor and (is_entry or root in facts.gateways):
                    # Only an older Python would mend it, so a module that may never be imported is no reason to refuse.
                    cause = Cause.DROPPED_FROM_PYTHON(name=name, minor=minor)
                    fault = fault._replace(root="" if reason == "needed" else root, symbols=(name,), cause=cause)
                    yield fault._replace(is_warning=reason not in ("needed", "script"))
                elif reason == "needed":
                    # Many a package leaves it to its users to install a framework.
                    cause = Cause.ABSENT_MODULE(module=name, project=None)
                    yield fault._replace(cause=cause, symbols=(name,), is_warning=True)
