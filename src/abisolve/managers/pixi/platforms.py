"""The platforms of a pixi workspace. From pixi 0.71 on, a subdir may have several, each with its own name."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

# By pixi's keys, conda's virtual packages. The name that pixi makes up for a platform has them in this order.
_VIRTUAL = {
    "cuda": "cuda",
    "archspec": "archspec",
    "glibc": "glibc",
    "linux": "linux",
    "macos": "osx",
    "windows": "win",
}
# pixi solves for the machine that the manifest describes, and never for the one that it runs on.
USUAL_SYSTEM = {"glibc": "2.28", "linux": "4.18", "cuda": None}


class PixiPlatform(NamedTuple):
    """An entry of `platforms`."""

    name: str
    subdir: str
    system: Mapping[str, str] = {}  # the versions of virtual packages, by their names without `__`

    def is_selected_by(self, selector: str) -> bool:
        """Whether `[target.SELECTOR]` is for this platform."""
        family = self.subdir.partition("-")[0]
        families = {family, *(["unix"] if family != "win" else []), *(["macos"] if family == "osx" else [])}
        return selector in (self.subdir, *families) or fnmatchcase(self.name, selector)


def read_platform(entry: str | Mapping[str, Any]) -> PixiPlatform:
    """A subdir, or a table with one and with virtual packages."""
    if isinstance(entry, str):
        return PixiPlatform(entry, entry)
    subdir = entry.get("platform") or entry["name"]
    system = virtual_versions({key: value for key, value in entry.items() if key not in ("name", "platform")})
    keys = {name: key for key, name in _VIRTUAL.items()}
    names = [*(name for name in keys if name in system), *sorted(system.keys() - keys)]
    words = [f"{keys.get(name, name)}-{system[name]}" for name in names if system[name] != USUAL_SYSTEM.get(name)]
    return PixiPlatform(entry.get("name") or re.sub(r"[\W_]+", "-", "-".join([subdir, *words])), subdir, system)


def virtual_versions(table: Mapping[str, Any]) -> dict[str, str]:
    """The virtual packages of a platform's table, or of `[system-requirements]`."""
    found: dict[str, str] = {}
    for key, value in table.items():
        name = "glibc" if key == "libc" else _VIRTUAL.get(key, key.lstrip("_"))
        if isinstance(value, dict) and name == "cuda":
            found |= {"cuda_arch": str(value["arch"])} if "arch" in value else {}
            value = value["driver"]
        found[name] = str(value["version"] if isinstance(value, dict) else value)
    return found


def platform_of_lock(platforms: Sequence[PixiPlatform], name: str, virtual: Sequence[str]) -> PixiPlatform:
    """The platform that a lock means. It may have an alias there, and is then known by its virtual packages."""
    locked = {text.partition("=")[0].lstrip("_"): text.split("=")[1:] for text in virtual}

    def likeness(platform: PixiPlatform) -> tuple[bool, bool, int]:
        fits = all(version in locked.get(key, ()) for key, version in platform.system.items())
        return platform.name == name, fits, len(platform.system)

    return max(platforms, key=likeness)
