"""The targets of a run: each platform with each version of Python, as the options or a lock's header name them."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from abisolve.model.errors import InputError
from abisolve.model.lock import Header
from abisolve.model.remarks import Origin
from abisolve.model.request import Settings, StrPath
from abisolve.model.target import Interpreter, Platform, subdir_of
from abisolve.targets import interpreter
from abisolve.targets.platforms import parse_platform
from abisolve.targets.target_settings import (
    TargetSettings,
    inherit,
    list_option,
    locked_platforms,
    locked_versions,
    nearest_header,
)
from abisolve.util.words import listed

_SYSTEM_ORDER = ("linux", "darwin", "win32")


def targets_of(
    settings: Settings, headers: Sequence[Header] = (), lock: object = None, *, is_rewritten: bool = False
) -> list[TargetSettings]:
    """The settings of each target, in a fixed order. What the settings do not name is taken from a lock's header."""
    platforms, versions = _named_platforms(settings), _named_versions(settings)
    options = []
    if not (settings.python or settings.host):
        if not platforms and (platforms := locked_platforms(headers)):
            options.append(list_option("--platforms", platforms, headers[0]))
        if not versions and (versions := locked_versions(settings, headers, is_rewritten)):
            options.append(list_option("--python-versions", versions, headers[0]))
    origin = Origin.HEADER(lock=str(lock)) if options else None
    found = []
    for platform, version in product(platforms or [""], versions or [""]):
        single = replace(
            settings, platform=platform or None, python_version=version or None, platforms=(), python_versions=()
        )
        found.append(inherit(single, nearest_header(headers, single), lock, is_rewritten=is_rewritten))
    by_flag = {option.partition("=")[0]: option for target in reversed(found) for option in target.options}
    found = [target._replace(options=(*options, *by_flag.values()), origin=target.origin or origin) for target in found]
    if all(map(_is_macos, found)):
        return found
    # Among other platforms, a GPU and its backend are only for those that can have one.
    return [_without_gpu(target) if _is_macos(target) else target for target in found]


def with_subdirs(settings: Settings, subdirs: Sequence[str], headers: Sequence[Header], file: str) -> Settings:
    """Fill in the platforms that a conda environment file lists, unless the settings or the lock's command name any."""
    flags = ("--platform", "--platforms", "--host")
    if not subdirs or settings.platform or settings.platforms or settings.host:
        return settings
    if any(header.option(flag) for header in headers for flag in flags):
        return settings
    named = (_platform_named(name, f"{file}: platforms") for name in subdirs)
    platforms = {subdir_of(platform): platform.name for platform in named}
    if len(headers) <= 1 and len(platforms) == 1 and _is_this_machine(*platforms):
        return settings
    return replace(settings, platforms=tuple(platforms.values()))


def _is_this_machine(subdir: str) -> bool:
    """Whether conda's packages for this machine are in a subdir."""
    try:
        return subdir == subdir_of(interpreter.running().platform)
    except InputError:
        return False


def _platform_named(name: str, place: str = "--platforms") -> Platform:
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

    if len(headers) > 1 and kind(str(python)) not in {kind(header.interpreter) for header in headers}:
        advice = "name another interpreter with --python, or lock again with this one among the targets"
        targets = listed([header.interpreter for header in headers])
        raise InputError(f"{lock} is for {targets}, and not for {python}; {advice}")


def refuse_stray_items(settings: Settings, files: Iterable[StrPath | None]) -> None:
    """Raise InputError for `--platforms linux, macos` and the like, where the last item is taken for a file's name."""
    for name in (str(file) for file in files if file and not os.path.exists(file)):
        word = name.strip(",")
        if settings.python_versions and interpreter.VERSION.fullmatch(word):
            raise InputError(f"there is no file {name}; write the list as --python-versions 3.12,3.13, with no spaces")
        if settings.platforms and _is_platform(word):
            raise InputError(f"there is no file {name}; write the list as --platforms linux,macos, with no spaces")


def _is_platform(word: str) -> bool:
    try:
        return bool(_platform_named(word))
    except InputError:
        return False


def _items(texts: Sequence[str], flag: str) -> list[str]:
    """The words of some lists, however they are separated or quoted."""
    words = [word for text in texts for word in re.findall(r"[^\s,;\[\]\"'\u200b\ufeff]+", text)]
    if texts and not words:
        raise InputError(f"{flag} is empty")
    return words


def _named_platforms(settings: Settings) -> list[str]:
    """The platforms of `--platforms` or `--platform`, in a fixed order."""
    if not (words := _items(settings.platforms, "--platforms")):
        return [settings.platform] if settings.platform else []
    if settings.platform:
        raise InputError("give --platform or --platforms, and not both")
    if settings.host:
        raise InputError("--host describes one machine, so it cannot be given with --platforms")
    platforms = {platform.name: platform for platform in map(_platform_named, words)}
    return sorted(platforms, key=lambda name: (_SYSTEM_ORDER.index(platforms[name].markers["sys_platform"]), name))


def _named_versions(settings: Settings) -> list[str]:
    """The versions of `--python-versions` or `--python-version`, oldest first."""
    if not (words := _items(settings.python_versions, "--python-versions")):
        return [settings.python_version] if settings.python_version else []
    if settings.python_version:
        raise InputError("give --python-version or --python-versions, and not both")
    found: dict[tuple[int, str], str] = {}
    for word in words:
        if not (match := interpreter.VERSION.fullmatch(word)):
            raise InputError(f"{word} is not of the form 3.12, 3.12.4 or 3.13t", "--python-versions")
        if (first := found.setdefault((int(match[1]), match[3]), word)) != word:
            raise InputError(f"{first} and {word} take the same wheels; name the older one", "--python-versions")
    return [found[key] for key in sorted(found)]


def _is_macos(target: TargetSettings) -> bool:
    return parse_platform(target.settings.platform or "linux").system == "macos"


def _without_gpu(target: TargetSettings) -> TargetSettings:
    """A target with no GPU, and with no torch backend that needs one."""
    backend = target.settings.torch_backend
    if backend not in (None, "auto", "pypi", "cpu"):
        backend = "cpu" if target.settings.torch_channel else "pypi"
    return target._replace(settings=replace(target.settings, torch_backend=backend, gpu_arch=(), cuda_driver=None))
