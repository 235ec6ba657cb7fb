"""The targets of a run: each platform with each version of Python.

What the options do not name is taken from the header of an existing lock, so `check` and the next `lock` need none.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.lock import Header
from abisolve.model.remarks import Origin, Remark
from abisolve.model.request import Settings, StrPath
from abisolve.model.target import Interpreter, Platform, subdir_of
from abisolve.targets import interpreter
from abisolve.targets.platforms import parse_platform
from abisolve.targets.python_choice import allows, choose_python
from abisolve.util.grouping import unique
from abisolve.util.words import listed

_SYSTEM_ORDER = ("linux", "darwin", "win32")


class TargetSettings(NamedTuple):
    """The settings of one target, with what was filled in from a lock's header."""

    settings: Settings
    platform: Platform | None = None  # of another machine, where the lock was made with no --platform
    options: tuple[str, ...] = ()  # what was taken over, as the command line would say it
    origin: Remark | None = None  # None if nothing was taken over
    asides: tuple[Remark, ...] = ()  # more to say of that Python

    def command(self, typed: str | None, header: Header | None) -> str | None:
        """The command for the new header: the old one if it says the same, or else with what was taken over."""
        if not (typed and header and self.options and typed.startswith("abisolve lock")):
            return typed
        rest = header.command
        for option in self.options:
            rest = re.sub(f" {re.escape(option)}(?= |$)", "", rest)
        return header.command if rest == typed else " ".join([typed, *self.options])


def inherit(settings: Settings, header: Header | None, lock: object, *, is_rewritten: bool) -> TargetSettings:
    """Fill in the Python, platform and GPU from a lock's header, wherever the settings name none.

    If the lock `is_rewritten`, as it is by `lock` and not by `check`, its torch backend is taken too.
    """
    if header is None:
        return TargetSettings(settings)
    values: dict[str, str | None] = {}
    platform = None
    if settings.python_version == interpreter.AUTO and not is_rewritten:  # the lock has made that choice
        settings = replace(settings, python_version=None)
    if not (settings.python or settings.host):
        values, platform = _platform(settings, header)
        if not settings.python_version:
            values = {"python_version": _python_version(settings, header, is_rewritten)} | values
    names_a_gpu = settings.cuda_driver or settings.gpu_arch
    if not (names_a_gpu or settings.host):
        values |= {"cuda_driver": header.option("--cuda-driver"), "gpu_arch": ",".join(header.values("--gpu-arch"))}
    names_an_index = settings.torch_backend or settings.torch_channel or settings.torch_index_url
    if header.option("--torch-backend") == "pypi" and not names_an_index:
        values["torch_backend"] = "pypi"
    elif is_rewritten and header.backend and not (settings.torch_backend or names_a_gpu):
        values["torch_backend"] = header.backend
        for name in ("torch_channel", "torch_index_url"):
            values[name] = None if getattr(settings, name) else header.option(_flag(name))
    taken = {name: value for name, value in values.items() if value}
    typed = {name: ",".join(header.values(_flag(name))) or value for name, value in taken.items()}
    options = tuple(shlex.quote(f"{_flag(name)}={value}") for name, value in typed.items())
    origin = Origin.HEADER(lock=str(lock)) if platform or options else None
    fields = {name: [value] if name == "gpu_arch" else value for name, value in taken.items()}
    return TargetSettings(replace(settings, **fields), platform, options, origin)  # type: ignore[arg-type]


def _with_prebuilt(settings: Settings, header: Header) -> tuple[Settings, list[str]]:
    """Settings that allow the pages which a lock's command allowed, unless they say otherwise. Also those options.

    The command's rules come with them, since the user's rule may be all that keeps a publisher from being asked.
    """
    is_allowed, collections = "--prebuilt" in header.words, header.values("--prebuilt-from")
    rules = [] if settings.rules else header.values("--rules")
    is_said = settings.prebuilt is not None or settings.prebuilt_from
    if is_said or not (is_allowed or collections) or not all(map(os.path.isfile, rules)):
        return settings, []
    options = ["--prebuilt"] * is_allowed + [f"--prebuilt-from={name}" for name in collections]
    options += [f"--rules={path}" for path in rules]
    taken = replace(settings, prebuilt=is_allowed or None, prebuilt_from=collections, rules=settings.rules or rules)
    return taken, list(map(shlex.quote, options))


def _python_version(settings: Settings, header: Header, is_rewritten: bool) -> str | None:
    """The `--python-version` for the header's Python. None if none is needed, or the project now asks for another."""
    usual, named = choose_python(settings), header.option("--python-version")
    if named == interpreter.AUTO:
        return named if is_rewritten else header.python_version
    if is_rewritten and (not allows(usual.range, header.python_version) or (usual.is_stated and not named)):
        return None
    if str(usual.interpreter).startswith(f"{header.implementation} {header.python_version} "):
        return named
    if header.implementation != "CPython":
        wanted = f"{header.implementation} {header.python_version}"
        raise InputError(f"the lock is for {wanted}; name that interpreter, or another, with --python")
    return named or header.python_version


def _platform(settings: Settings, header: Header) -> tuple[dict[str, str | None], Platform | None]:
    """The settings for the header's platform. One that differs from this machine's only in glibc is returned itself."""
    running = interpreter.running()
    profile = header.option("--host")
    if settings.platform:
        return {}, None
    if profile and os.path.isfile(profile):
        return {"host": profile}, None
    # A platform that was not named is spelt as sysconfig spells it, where `linux` means a Linux without glibc.
    name = re.sub(r"^linux_", "musllinux_1_2_", re.sub(r"[.-]", "_", header.platform))
    if profile or header.option("--platform") or header.option("--platforms"):
        return {"platform": name}, None
    if header.platform == running.platform.name:
        return {}, None
    platform = parse_platform(name)
    if platform.glibc and running.platform.glibc and platform.machine == running.platform.machine:
        return {}, platform
    return {"platform": name}, None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _locked_versions(settings: Settings, headers: Sequence[Header], is_rewritten: bool) -> list[str]:
    """The versions of Python of a lock that has several. A relock drops those that the project now excludes."""
    versions = list(dict.fromkeys(header.python_version for header in headers))
    platforms = {header.platform for header in headers}
    # A conda lock has one Python for each platform, and they can differ.
    if len(versions) <= 1 or len(headers) != len(versions) * len(platforms):
        return []
    typed = interpreter.VERSION.finditer(headers[0].option("--python-versions") or "")
    in_full = {f"3.{match[1]}{match[3]}": match[0] for match in typed}
    allowed = choose_python(settings).range if is_rewritten else None
    return [in_full.get(version, version) for version in versions if allows(allowed, version)]


def _list_option(flag: str, names: Sequence[str], header: Header) -> str:
    """An option such as `--platforms=linux,macos`, in the spelling of the lock's command unless that lacks items."""
    typed = header.option(flag) or ""
    return shlex.quote(f"{flag}={typed if len(typed.split(',')) >= len(names) else ','.join(names)}")


def targets_of(
    settings: Settings, headers: Sequence[Header] = (), lock: object = None, *, is_rewritten: bool = False
) -> list[TargetSettings]:
    """The settings of each target, in a fixed order. What the settings do not name is taken from a lock's header."""
    platforms, versions = _named_platforms(settings), _named_versions(settings)
    options = []
    if not (settings.python or settings.host):
        if not platforms and len(locked := unique(header.platform for header in headers)) > 1:
            platforms = list(locked)
            options.append(_list_option("--platforms", platforms, headers[0]))
        if not versions and (versions := _locked_versions(settings, headers, is_rewritten)):
            options.append(_list_option("--python-versions", versions, headers[0]))
    origin = Origin.HEADER(lock=str(lock)) if options else None
    if is_rewritten and headers:
        settings, taken = _with_prebuilt(settings, headers[0])
        options += taken
    found, unlisted = [], replace(settings, platforms=(), python_versions=())
    for platform, version in product(platforms or [""], versions or [""]):
        single = replace(unlisted, platform=platform or None, python_version=version or None)
        name = parse_platform(platform).name if platform else ""
        nearest = max(headers, key=lambda one: (one.platform == name, one.python_version == version), default=None)
        found.append(inherit(single, nearest, lock, is_rewritten=is_rewritten))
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
