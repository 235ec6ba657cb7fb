"""`abisolve check --against`: which releases of a provider a wheel links against, and so what it should declare."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from abisolve.index.sources import Sources
from abisolve.link.analysis.evidence.built_against import tied_objects
from abisolve.link.analysis.loads import under_linked
from abisolve.model import results
from abisolve.model.errors import InputError
from abisolve.model.faults import Assessment
from abisolve.model.filenames import systems_of
from abisolve.model.package_file import PackageFile
from abisolve.model.request import CheckRequest
from abisolve.model.target import Target
from abisolve.operations.inspect import find_wheel
from abisolve.operations.pairs import Pairing
from abisolve.packages.repository import backend_choices, open_repository
from abisolve.packages.session import Session
from abisolve.reporting.diagnoses import against_lines
from abisolve.reporting.reports import public_report

_RELEASES = 40


def check_against(request: CheckRequest, session: Session, sources: Sources, target: Target) -> results.Report:
    """One report for a wheel and all the providers that the request names."""
    target = backend_choices(session, sources, target)[0]
    pairing = Pairing(open_repository(session, sources, target), target)
    wheel = find_wheel(str(request.lock), session, sources, target)
    _refuse_other_system(wheel, target)
    reports = [_against(pairing, wheel, name, request.everything, request.settings.strict) for name in request.against]
    return replace(
        reports[0],
        ok=all(report.ok for report in reports),
        faults=tuple(fault for report in reports for fault in report.faults),
        ranges=tuple(text for report in reports for text in report.ranges),
        explanation="\n".join(filter(None, (report.explanation for report in reports))),
        summary="\n".join(report.summary for report in sorted(reports, key=lambda report: not report.ok)),
    )


def _refuse_other_system(wheel: PackageFile, target: Target) -> None:
    """Raise InputError for another system's wheel. None of its objects would be judged, so it would seem to link."""
    platform, systems = target.interpreter.platform, systems_of(wheel.filename)
    tags = wheel.filename.removesuffix(".whl").rpartition("-")[2].split(".")
    if systems and platform.wheel_system not in systems and set(tags).isdisjoint(platform.tags):
        # `--platform` takes one machine, and a universal wheel is for several.
        tag = tags[0] if "macos" not in systems else "x86_64-apple-darwin" if "x86_64" in tags[0] else "macos"
        raise InputError(f"{wheel.filename} is not for {target.interpreter}; add --platform {tag}")


def _against(pairing: Pairing, wheel: PackageFile, provider: str, everything: bool, strict: bool) -> results.Report:
    """The report on a wheel against the newest releases of one provider, with the range to declare."""
    releases = pairing.releases(provider, _RELEASES)[::-1]
    name, faults = releases[0].name, {other: pairing.judged(wheel, other).faults for other in releases}
    linking = [other for other in releases if not faults[other]]
    declared = pairing.declared(wheel, name)
    admitted = [other for other in releases if faults[other] and declared.contains(other.version, prereleases=True)]
    # The report is of one environment: the newest that the wheel admits and fails in, or else the newest that works.
    shown = (admitted or linking or releases)[-1]
    files, requires = pairing.environment(wheel, shown)
    report = pairing.linker.check(files, requires, everything)
    working = pairing.environment(wheel, linking[-1]) if linking else None
    under_linking, is_tied = [], False
    if working:
        environment = pairing.linker.environment(working[0].values(), working[1])
        package = pairing.linker.package(wheel)
        under_linking, paths = list(under_linked(environment, package)), environment.roles(package).candidates
        is_tied = any(tied_objects(environment, package, paths, framework) for framework in environment.frameworks)
    report = report._replace(
        objects=tuple(entry for entry in report.objects if entry.distribution == wheel.name),
        system=tuple(need for need in report.system if need.package == wheel.name),
        unknown=tuple(item for item in report.unknown if item.package == wheel.name),
        imports_read=(wheel.name,),
        warnings=(*(fault for fault in report.warnings if fault.package == wheel.name), *under_linking),
    )
    published = public_report(Assessment(report, {n: file.release for n, file in files.items()}, faults[shown]), strict)
    lines = against_lines(wheel, releases, linking, admitted, declared, is_tied, pairing.linker.is_native(wheel))
    published = replace(published, summary="\n  ".join([*lines, published.summary]))
    if not working:
        return published
    # The provider was a file of the user's, or a requirement that leaves its newest release out.
    is_partial = not releases[-1].source or releases[-1].version != pairing.releases(name, 1)[0].version
    wanted = _range(
        name, [file.version for file in releases], [file.version for file in linking], is_tied or is_partial
    )
    return replace(published, ranges=(wanted,))


def _range(name: str, tried: Sequence[Version], linking: Sequence[Version], is_bounded: bool) -> str:
    """The requirement that admits the releases that link.

    With `is_bounded` it ends at the last of their series, since later ones were not tried or may have other C++
    layouts.
    """
    first, last = (Version(version.public) for version in (linking[0], linking[-1]))
    later = [version for version in tried if version > linking[-1]]
    parts = [f">={first}"]
    if later and later[0].release[:2] == last.release[:2]:
        parts.append(f"<{later[0].public}")
    elif later or is_bounded:
        parts.append(f"<{last.major}.{last.minor + 1}")
    parts += [
        f"!={version.public}" for version in tried if linking[0] < version < linking[-1] and version not in linking
    ]
    return name + ",".join(parts)
