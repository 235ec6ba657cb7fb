"""The names that `--platform` takes."""

import re

from packaging import tags

from abisolve.model.errors import InputError
from abisolve.model.target import Platform

_LEGACY = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_DEFAULT_GLIBC = 28
# Docker's spellings, uv's, conda's, and plain words.
_ALIASES = (
    (r"linux/amd64(/v\d)?", "linux_x86_64"),
    (r"linux/arm64(/v[\d.]+)?", "linux_aarch64"),
    (r"linux/arm(/v7)?", "linux_armv7l"),
    (r"linux/386|linux-32", "linux_i686"),
    (r"linux/(\w+)", r"linux_\1"),
    (r"windows/amd64", "win_amd64"),
    (r"linux|linux-64", "linux_x86_64"),
    (r"(\w+)-unknown-linux-gnu", r"linux_\1"),
    (r"(\w+)-unknown-linux-musl", r"musllinux_1_2_\1"),
    (r"(\w+)-(manylinux\w+)", r"\2_\1"),
    (r"macos|aarch64-apple-darwin|osx-arm64", "macosx_14_0_arm64"),
    (r"x86_64-apple-darwin|osx-64", "macosx_14_0_x86_64"),
    (r"windows|x86_64-pc-windows-msvc|win-64", "win_amd64"),
    (r"aarch64-pc-windows-msvc|win-arm64", "win_arm64"),
    (r"linux[_-](\w+)", rf"manylinux_2_{_DEFAULT_GLIBC}_\1"),
)
_MACHINES = "(x86_64|aarch64|i686|ppc64le|s390x|armv7l|riscv64)"


def _markers(os_name: str, sys_platform: str, system: str, machine: str) -> dict[str, str]:
    return {"os_name": os_name, "sys_platform": sys_platform, "platform_system": system, "platform_machine": machine}


def manylinux(glibc: int, machine: str) -> Platform:
    """Linux with glibc 2.`glibc`, which takes the wheels of that and every older manylinux."""
    names = ["linux"]
    for minor in range(glibc, 4 if machine in ("x86_64", "i686") else 16, -1):
        names += [f"manylinux_2_{minor}", *(name for name, version in _LEGACY.items() if version == minor)]
    return _linux(f"manylinux_2_{glibc}", machine, names, glibc)


def _linux(name: str, machine: str, accepted: list[str], glibc: int | None = None) -> Platform:
    """A Linux platform. Its name and the tags that it accepts are given without the machine."""
    found = tuple(f"{tag}_{machine}" for tag in accepted)
    return Platform(f"{name}_{machine}", machine, found, _markers("posix", "linux", "Linux", machine), glibc)


def parse_platform(text: str) -> Platform:
    """The platform that a wheel tag, a target triple or a word such as `linux` names."""
    name = text.strip().lower()
    for pattern, replacement in _ALIASES:
        if alias := re.fullmatch(pattern, name):
            name = alias.expand(replacement)
    if match := re.fullmatch(rf"(?:manylinux_2_(\d\d?)|({'|'.join(_LEGACY)}))_{_MACHINES}", name):
        return manylinux(int(match[1]) if match[1] else _LEGACY[match[2]], match[3])
    if match := re.fullmatch(rf"musllinux_1_(\d)_{_MACHINES}", name):
        names = [f"musllinux_1_{minor}" for minor in range(int(match[1]), -1, -1)]
        return _linux(f"musllinux_1_{match[1]}", match[2], ["linux", *names])
    if match := re.fullmatch(r"macosx_(\d\d)_(\d\d?)_(arm64|x86_64)", name):
        found = tuple(tags.mac_platforms((int(match[1]), int(match[2])), match[3]))
        return Platform(name, match[3], found, _markers("posix", "darwin", "Darwin", match[3]))
    if machine := {"win_amd64": "AMD64", "win_arm64": "ARM64", "win32": "x86"}.get(name):
        return Platform(name, machine, (name,), _markers("nt", "win32", "Windows", machine))
    raise InputError(
        f"--platform {text} is not a platform tag such as manylinux_2_28_x86_64, manylinux2014_aarch64, "
        "musllinux_1_2_x86_64, macosx_14_0_arm64 or win_amd64"
    )
