"""A pybind11 or nanobind module finds another's class only if both use the same registry of types.

Its tag changes with the binding library's ABI. Different registries are harmless, unless one module binds a class
whose base the other binds.
"""

from collections.abc import Iterator, Sequence

from abisolve.facts.extract.class_bindings import ClassBindings, class_name, dynamic_classes, is_binding, is_binding_dll
from abisolve.link.analysis.package_set import Environment
from abisolve.model.faults import Fault, fault_against
from abisolve.model.package import Package, name_and_version
from abisolve.model.remarks import Cause


def examine(environment: Environment, package: Package, paths: Sequence[str]) -> Iterator[Fault]:
    """Faults of the modules that derive from a class which only a dependency binds, in another registry."""
    own = [path for path in environment.roles(package).modules if path in paths and is_binding(package, path)]
    wheels = (other for other in environment.native_dependencies(package) if not other.listing.is_conda) if own else ()
    others = [other for other in wheels if other not in environment.frameworks]
    binding = [other for other in others if any(is_binding(other, path) for path in environment.roles(other).modules)]
    for path in own if binding else ():
        # A DLL must be read whole to tell its classes, so those of others are read only for one that has a base.
        is_dll = is_binding_dll(package, path)
        wanted = package.fact(ClassBindings, path).bases if is_dll else dynamic_classes(package, path)
        sharing = list(_sharing(environment, binding, set(wanted)))
        if not sharing:
            continue
        use = package.fact(ClassBindings, path)
        for base in sorted(use.bases) if len(use.registries) == 1 else ():
            found = [(other, other.fact(ClassBindings, module)) for other, module, shared in sharing if base in shared]
            siblings = [module for _, module, _ in _sharing(environment, [package], {base}) if module != path]
            # Any module with the same registry could bind the class, under whatever name.
            if any(len(o.registries) != 1 or o.registries == use.registries for _, o in found):
                continue
            binders = [(other, theirs) for other, theirs in found if base in theirs.named]
            if binders and all(base in package.fact(ClassBindings, sibling).bases for sibling in siblings):
                provider, theirs = binders[0]
                cause = Cause.OTHER_REGISTRY(
                    base=class_name(base),
                    provider=name_and_version(provider),
                    ours=min(use.registries),
                    theirs=min(theirs.registries),
                )
                yield fault_against(package, path, provider, cause)
                break


def _sharing(
    environment: Environment, packages: Sequence[Package], classes: set[str]
) -> Iterator[tuple[Package, str, set[str]]]:
    """The modules of some packages that have any of these classes, each with those that it has."""
    for package in packages if classes else ():
        for path in environment.roles(package).modules:
            is_dll = is_binding_dll(package, path)
            present = package.fact(ClassBindings, path).unlisted if is_dll else dynamic_classes(package, path)
            if shared := classes & present:
                yield package, path, shared
