"""Fill in the target from the header of an existing lock, so that `check` and the next `lock` need no options."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from abisolve.model.errors import InputError
from abisolve.model.lock import Header
from abisolve.model.remarks import Origin, Remark
from abisolve.model.request import Settings
from abisolve.model.target import Platform
from abisolve.targets import interpreter
from abisolve.targets.platforms import parse_platform
from abisolve.targets.python_choice import allows, choose_python


class TargetSettings(NamedTuple):
    """The settings of one target, with what was filled in from a lock's header."""

    settings: Settings
    platform: Platform | None = None  # of another machine, where the lock was made with no --platform
    options: tuple[str, ...] = ()  # what was taken over, as the command line would say it
    origin: Remark | None = None  # None if nothing was taken over

    def command(self, typed: str | None, header: Header | None) -> str | None:
        """The command for the new header: the old one if it says the same, or else with what was taken over."""
        if not (typed and header and self.options and typed.startswith("abisolve lock")):
            return typed
        rest = header.command
        for option in self.options:
            rest = rest.replace(f" {option}", "")
        return header.command if rest == typed else " ".join([typed, *self.options])


def inherit(settings: Settings, header: Header | None, lock: object, *, is_rewritten: bool) -> TargetSettings:
    """Fill in the Python, platform and GPU from a lock's header, wherever the settings name none.

    If the lock `is_rewritten`, as it is by `lock` and not by `check`, its torch backend is taken too.
    """
    if header is None:
        return TargetSettings(settings)
    values: dict[str, str | None] = {}
    platform = None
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


def _python_version(settings: Settings, header: Header, is_rewritten: bool) -> str | None:
    """The `--python-version` for the header's Python. None if none is needed, or the project now asks for another."""
    usual, named = choose_python(settings), header.option("--python-version")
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


def locked_platforms(headers: Sequence[Header]) -> list[str]:
    """The platforms of a lock that has several."""
    names = list(dict.fromkeys(header.platform for header in headers))
    return names if len(names) > 1 else []


def locked_versions(settings: Settings, headers: Sequence[Header], is_rewritten: bool) -> list[str]:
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


def list_option(flag: str, names: Sequence[str], header: Header) -> str:
    """An option such as `--platforms=linux,macos`, in the spelling of the lock's command unless that lacks items."""
    typed = header.option(flag) or ""
    return shlex.quote(f"{flag}={typed if len(typed.split(',')) >= len(names) else ','.join(names)}")


def nearest_header(headers: Sequence[Header], settings: Settings) -> Header | None:
    """The target of a lock that is most like the one that the settings name."""
    name, version = parse_platform(settings.platform).name if settings.platform else "", settings.python_version
    return max(headers, key=lambda header: (header.platform == name, header.python_version == version), default=None)
