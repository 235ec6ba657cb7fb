"""The targets of a run: each platform with each version of Python, as the options or a lock's header name them."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace

from abisolve.model.errors import InputError
from abisolve.model.lock import Header
from abisolve.model.remarks import Origin
from abisolve.model.request import Settings, StrPath
from abisolve.model.target import Interpreter, Platform, subdir_of
from abisolve.targets import interpreter
from abisolve.targets.inherited import Inherited, inherit
from abisolve.targets.platforms import parse_platform
from abisolve.targets.python_choice import allows, choose_python
from abisolve.util.words import listed

_VERSION = re.compile(r"3\.(\d\d?)(?:\.\d+)?(t?)")
_SYSTEM_ORDER = ("linux", "darwin", "win32")


def targets_of(
    settings: Settings, headers: Sequence[Header] = (), lock: object = None, *, is_rewritten: bool = False
) -> list[Inherited]:
    """The settings of each target, in a fixed order. What the settings do not name is taken from a lock's header."""
    platforms, versions = _named_platforms(settings), _named_versions(settings)
    options = []
    if not (settings.python or settings.host):
        if not platforms and (platforms := _locked_platforms(headers)):
            options.append(_option("--platforms", platforms, headers[0]))
        if not versions and (versions := _locked_versions(settings, headers, is_rewritten)):
            options.append(_option("--python-versions", versions, headers[0]))
    origin = Origin.HEADER(lock=str(lock)) if options else None
    found = []
    for platform in platforms or [""]:
        for version in versions or [""]:
            own = replace(
                settings, platform=platform or None, python_version=version or None, platforms=(), python_versions=()
            )
            found.append(inherit(own, _nearest(headers, platform, version), lock, is_rewritten=is_rewritten))
    by_flag = {option.partition("=")[0]: option for own in reversed(found) for option in own.options}
    shared = (*options, *by_flag.values())
    return _without_gpu_on_macos([own._replace(options=shared, origin=own.origin or origin) for own in found])


def with_subdirs(settings: Settings, subdirs: Sequence[str], headers: Sequence[Header], file: str) -> Settings:
    """The settings with the platforms of an environment file, unless they or the lock's own command name any."""
    flags = ("--platform", "--platforms", "--host")
    if not subdirs or settings.platform or settings.platforms or settings.host:
        return settings
    if any(header.option(flag) for header in headers for flag in flags):
        return settings
    platforms = {subdir_of(own): own.name for own in (platform_named(name, f"{file}: platforms") for name in subdirs)}
    if not headers[1:] and len(platforms) == 1 and _is_ours(*platforms):
        return settings
    return replace(settings, platforms=tuple(platforms.values()))


def _is_ours(subdir: str) -> bool:
    """Whether conda's packages for this machine are in a subdir."""
    try:
        return subdir == subdir_of(interpreter.running().platform)
    except InputError:
        return False


def platform_named(name: str, place: str = "--platforms") -> Platform:
    """The platform that an item of a list of platforms names."""
    try:
        return parse_platform(name)
    except InputError:
        examples = "linux, macos, windows, manylinux_2_28_aarch64, musllinux_1_2_x86_64 or macosx_13_0_x86_64"
        raise InputError(f"{name} is not a platform such as {examples}", place) from None


def refuse_several(settings: Settings) -> None:
    """Raise InputError if the settings name several targets, for an operation that has one."""
    if settings.platforms or settings.python_versions:
        raise InputError("only lock, check and fix take platforms and python_versions; name one target")


def refuse_other_machine(python: Interpreter, headers: Sequence[Header], lock: object) -> None:
    """Raise InputError if a lock is for several targets, and a Python is like none of them.

    The release of glibc, musl or macOS need not be the same: the hashes say which files may be installed.
    """

    def kind(name: str) -> str:
        return re.sub(r"_\d+_\d+_", "_", name)

    if headers[1:] and kind(str(python)) not in {kind(header.interpreter) for header in headers}:
        advice = "name another interpreter with --python, or lock again with this one among the targets"
        raise InputError(
            f"{lock} is for {listed([own.interpreter for own in headers])}, and not for {python}; {advice}"
        )


def refuse_stray_items(settings: Settings, files: Iterable[StrPath | None]) -> None:
    """Raise InputError for an item that a space has cut off from its list, so that it was taken for a file."""
    for name in (str(file) for file in files if file and not os.path.exists(file)):
        word = name.strip(",")
        if settings.python_versions and _VERSION.fullmatch(word):
            raise InputError(f"there is no file {name}; write the list as --python-versions 3.12,3.13, with no spaces")
        if settings.platforms and _is_platform(word):
            raise InputError(f"there is no file {name}; write the list as --platforms linux,macos, with no spaces")


def _is_platform(word: str) -> bool:
    try:
        return bool(platform_named(word))
    except InputError:
        return False


def _items(texts: Sequence[str], flag: str) -> list[str]:
    """The words of some lists, however they are separated or quoted."""
    words = [word for text in texts for word in re.findall(r"[^\s,;\[\]\"'\u200b\ufeff]+", text)]
    if texts and not words:
        raise InputError(f"{flag} is empty")
    return words


def _named_platforms(settings: Settings) -> list[str]:
    if not (words := _items(settings.platforms, "--platforms")):
        return [settings.platform] if settings.platform else []
    if settings.platform:
        raise InputError("give --platform or --platforms, and not both")
    if settings.host:
        raise InputError("--host describes one machine, so it cannot be given with --platforms")
    platforms = {platform.name: platform for platform in map(platform_named, words)}
    return sorted(platforms, key=lambda name: (_SYSTEM_ORDER.index(platforms[name].markers["sys_platform"]), name))


def _named_versions(settings: Settings) -> list[str]:
    if not (words := _items(settings.python_versions, "--python-versions")):
        return [settings.python_version] if settings.python_version else []
    if settings.python_version:
        raise InputError("give --python-version or --python-versions, and not both")
    found: dict[tuple[int, str], str] = {}
    for word in words:
        if not (match := _VERSION.fullmatch(word)):
            raise InputError(f"{word} is not of the form 3.12, 3.12.4 or 3.13t", "--python-versions")
        if (first := found.setdefault((int(match[1]), match[2]), word)) != word:
            raise InputError(f"{first} and {word} take the same wheels; name the older one", "--python-versions")
    return [found[key] for key in sorted(found)]


def _locked_platforms(headers: Sequence[Header]) -> list[str]:
    """The platforms of a lock that has several."""
    names = list(dict.fromkeys(header.platform for header in headers))
    return names if names[1:] else []


def _locked_versions(settings: Settings, headers: Sequence[Header], is_rewritten: bool) -> list[str]:
    """The versions of Python of a lock that has several. A new lock lacks those that its project has given up."""
    versions = list(dict.fromkeys(header.python_version for header in headers))
    platforms = {header.platform for header in headers}
    # A conda lock has one Python for each platform, and they can differ.
    if not versions[1:] or len(headers) != len(versions) * len(platforms):
        return []
    typed = _VERSION.finditer(headers[0].option("--python-versions") or "")
    in_full = {f"3.{match[1]}{match[2]}": match[0] for match in typed}
    allowed = choose_python(settings).range if is_rewritten else None
    return [in_full.get(version, version) for version in versions if allows(allowed, version)]


def _option(flag: str, names: Sequence[str], header: Header) -> str:
    """A list that was taken over, as the lock's own command spells it if that has as many items."""
    typed = header.option(flag) or ""
    return shlex.quote(f"{flag}={typed if len(typed.split(',')) >= len(names) else ','.join(names)}")


def _nearest(headers: Sequence[Header], platform: str, version: str) -> Header | None:
    """The target of a lock that is most like this one."""
    name = parse_platform(platform).name if platform else ""
    return max(headers, key=lambda own: (own.platform == name, own.python_version == version), default=None)


def _without_gpu_on_macos(targets: list[Inherited]) -> list[Inherited]:
    """The targets, where a GPU and its backend are only for those that can have one. A Mac cannot."""

    def is_macos(own: Inherited) -> bool:
        return parse_platform(own.settings.platform or "linux").markers["sys_platform"] == "darwin"

    def usual(own: Inherited) -> Inherited:
        if not is_macos(own):
            return own
        backend = own.settings.torch_backend
        if backend not in (None, "auto", "pypi", "cpu"):
            backend = "cpu" if own.settings.torch_channel else "pypi"
        return own._replace(settings=replace(own.settings, torch_backend=backend, gpu_arch=(), cuda_driver=None))

    return targets if all(map(is_macos, targets)) else list(map(usual, targets))
