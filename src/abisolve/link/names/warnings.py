"""What does not stop an import, and will still fail or be missed: names inside functions, and empty dependencies."""

from collections.abc import Collection, Iterator
from functools import partial

from packaging.version import Version

from abisolve.facts.extract.names.needs import top_of
from abisolve.link.names.imports import Mapper, name_fault
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import Names, needs_of
from abisolve.model.faults import Fault
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause
from abisolve.util.grouping import grouped


def dropped_in_functions(names: Names, requested: Collection[str], mapper: Mapper = map) -> Iterator[Fault]:
    """A warning for each requested package and each dependency that has dropped a name which its functions use."""
    namespace = Namespace(names.packages.values(), Presence.MAYBE)
    users = [package for package in names.users if package.name in requested]

    def is_required(user: Package, need: str) -> bool:
        return any(owner.name in names.dependencies(user) for owner in namespace.owners(top_of(need)))

    taken = {user: [need for need in needs_of(user).in_functions if is_required(user, need)] for user in users}
    by_top = grouped((top_of(need), need) for needs in taken.values() for need in needs)
    list(mapper(lambda needs: list(map(namespace.find, needs)), by_top.values()))
    for user, needs in taken.items():
        dropped: dict[Package, dict[str, tuple[str, Package]]] = {}
        for need in needs:
            presence, name, provider, _ = namespace.find(need)
            if presence > Presence.UNSEEN or not provider or names.is_assigned(name, user, provider):
                continue
            has_moved_on = names.releases and names.releases.has_moved_on(user, provider)
            if has_moved_on and (witness := names.witness(user, provider, need[: len(name)])):
                if Version(witness.version) > (parse_version(provider.version) or Version("0")):
                    continue  # a name that is yet to come is mostly used after a test of the version, in some caller
                if names.namespace.find(need).presence > Presence.UNSEEN:
                    continue  # the first look did not search the provider's other code
                dropped.setdefault(provider, {})[need[: len(name)]] = needs_of(user).in_functions[need], witness
        yield from (_warning(names, user, provider, found) for provider, found in dropped.items())


def _warning(names: Names, user: Package, provider: Package, found: dict[str, tuple[str, Package]]) -> Fault:
    """`found` has a file that uses each need, and a release that has it."""
    path, witness = next(iter(found.values()))
    shown = [need for need in found if names.shows(witness, need)]
    bound = names.releases.nearest(witness, provider, partial(_shows_all, names, shown))[1] if names.releases else ""
    fault = name_fault(user, path, path, provider, {need.replace(":", ".") for need in found})
    cause = Cause.DROPPED_IN_FUNCTIONS(names=fault.symbols, provider=name_and_version(provider), bound=bound)
    return fault._replace(cause=cause, is_warning=True, gap=None)


def _shows_all(names: Names, needs: Collection[str], release: Package) -> bool:
    return all(names.shows(release, need) for need in needs)


def empty_dependencies(names: Names) -> Iterator[Fault]:
    """A warning for each package that imports a dependency which has no code, and no dependencies that could."""
    mentions = grouped(
        (project, (user, module))
        for user in names.packages.values()
        for project, module in {normal_name(top): top for top in sorted(needs_of(user).mentioned, reverse=True)}.items()
    )
    for provider in names.packages.values():
        listing, users = provider.listing, mentions.get(provider.name)
        if not users or listing.has_python or listing.objects or listing.is_conda:
            continue
        for user, module in users if len(names.dependencies(provider)) == 1 else ():
            if provider.name in names.dependencies(user) and names.namespace.owners(module) in ([], [provider]):
                path = (needs_of(user).main or ("",))[0]
                cause = Cause.EMPTY_DEPENDENCY(module=module, provider=name_and_version(provider))
                yield name_fault(user, path, path, provider, ())._replace(cause=cause, is_warning=True, gap=None)
