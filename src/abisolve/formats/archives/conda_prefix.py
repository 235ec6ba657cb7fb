"""The paths in a conda package's Mach-O files that an installer rewrites.

A package is built under a long path, its placeholder, which the installer replaces with that of the environment.
conda-forge's libncursesw asks for libtinfow in this way.
"""

from abisolve.model.facts import ObjectFacts, SharedObject

_ENVIRONMENT = "@executable_path/.."  # its python is in `bin`


def as_installed(facts: ObjectFacts, placeholder: str) -> ObjectFacts:
    """An object's facts, with the environment in the place of its placeholder."""
    if not isinstance(facts, SharedObject) or facts.format != "macho":
        return facts

    def moved(path: str) -> str:
        return _ENVIRONMENT + path.removeprefix(placeholder) if f"{path}/".startswith(f"{placeholder}/") else path

    def rewritten(own: SharedObject) -> SharedObject:
        return own._replace(
            soname=own.soname and moved(own.soname),
            needed=tuple(map(moved, own.needed)),
            rpath=tuple(map(moved, own.rpath)),
            weak_needed=tuple(map(moved, own.weak_needed)),
            reexported=tuple(map(moved, own.reexported)),
            forwards={name: (moved(library), there) for name, (library, there) in own.forwards.items()},
            other_slices=tuple(map(rewritten, own.other_slices)),
        )

    return rewritten(facts)
