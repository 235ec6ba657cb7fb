"""The refusal for releases that have wheels only for other versions of Python."""

from collections.abc import Callable

from abisolve.model.errors import NoSolutionError, NoWheelsError, Refusal
from abisolve.model.remarks import AutoOrigin
from abisolve.reporting.no_solution import who_requires
from abisolve.reporting.wordings import python_versions
from abisolve.solve.missing_wheels import NoWheels
from abisolve.util.words import listed, some


def _no_wheels(refusal: NoWheels) -> NoSolutionError:
    missing, python = refusal.missing, refusal.target.markers["python_version"]
    releases = [str(one.file) for one in missing]
    shared = sorted(set.intersection(*(set(one.pythons) for one in missing)))
    subject = some(releases, 3) if len(releases) > 3 else listed(releases)
    verb, others = ("has", "it has") if len(missing) == 1 else ("have", "these have")
    elsewhere = f"{others} wheels for {python_versions(shared)}" if shared else "no Python has wheels of them all"
    lines = [f"{subject} {verb} no wheels for Python {python}; {elsewhere}"]
    for one in missing:
        cause = who_requires(one.asked) if one.asked else f"the earlier lock has {one.file}"
        lines.append(cause if len(missing) == 1 else f"{cause}: wheels for {python_versions(one.pythons)}")

    may_help = shared and not isinstance(refusal.target.origins[0].kind, AutoOrigin)
    ways = ["give --python-version auto, which takes the newest Python that has wheels"] if may_help else []
    if kept := [f"-P {one.file.name}" for one in missing if not one.asked]:
        ways.append(f"let the earlier lock's pins move, with {' '.join(kept)}")
    if any(one.asked and one.is_held for one in missing):
        ways.append("allow other releases")
    if not any(one.file.is_wheel for one in missing):
        ways.append(f"compile from source, with --no-binary {','.join(one.file.name for one in missing)}")
    return NoWheelsError("\n  ".join(lines), "; or ".join(ways) or None)


REFUSALS: dict[type[Refusal], Callable[..., NoSolutionError]] = {NoWheels: _no_wheels}
