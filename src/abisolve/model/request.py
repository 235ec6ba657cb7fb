"""What a caller asks for. These values are public: a field is only ever added, and with a default."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from abisolve.model.errors import InputError

StrPath = str | os.PathLike[str]


class Request:
    """The base of the requests. It turns lists into tuples of strings, and paths and dates into strings."""

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.default == ():
                # A string is a sequence too, of one-letter project names.
                if isinstance(value, str | os.PathLike):
                    raise InputError(f"{type(self).__name__}.{field.name} takes a list, and was given one value")
                object.__setattr__(self, field.name, tuple(map(str, value)))
            elif field.type == "str | None" and value is not None:  # annotations are strings in this module
                object.__setattr__(self, field.name, str(value))  # a path or a date


@dataclass(frozen=True, kw_only=True)
class Settings(Request):
    """The options that all commands share. Each field is the command-line option of the same name."""

    index_url: str | None = None
    extra_index_url: Sequence[str] = ()
    find_links: Sequence[str] = ()
    no_index: bool = False
    exclude_newer: str | None = None
    pre: bool = False
    only_binary: Sequence[str] = ()
    no_binary: Sequence[str] = ()
    prefer_binary: bool = False
    no_build_isolation: bool = False
    no_build_isolation_package: Sequence[str] = ()
    build_constraint: Sequence[StrPath] = ()
    prebuilt: bool | None = None  # None: as the earlier lock was made. False also drops the pages that it names
    prebuilt_from: Sequence[str] = ()

    cert: str | None = None
    client_cert: str | None = None
    trusted_host: Sequence[str] = ()
    proxy: str | None = None
    timeout: float | None = None
    retries: int | None = None
    keyring_provider: str | None = None

    # It has no option. With it, the target is the Python of the project that this file or folder belongs to.
    project: StrPath | None = None
    python: StrPath | None = None
    python_version: str | None = None
    platform: str | None = None
    # For `lock`, `check` and `fix`: a target for each of these platforms with each of these versions.
    platforms: Sequence[str] = ()
    python_versions: Sequence[str] = ()
    host: StrPath | None = None
    host_toolkit: bool = False

    torch_backend: str | None = None
    torch_channel: str | None = None
    torch_index_url: str | None = None
    cuda_driver: str | None = None
    gpu_arch: Sequence[str] = ()

    rules: Sequence[StrPath] = ()
    allow_unlinked: Sequence[str] = ()
    code: Sequence[StrPath] = ()  # scripts, notebooks and folders, whose imports must work too
    no_code: bool = False  # do not take `code` over from the header of a lock
    strict: bool = False
    no_abi: bool = False

    cache_dir: StrPath | None = None
    offline: bool = False
    refresh: bool = False
    symbol_index: Sequence[str] = ()
    no_symbol_index: bool = False


@dataclass(frozen=True, kw_only=True)
class Style(Request):
    """How a lock is written."""

    hashes: bool = True
    header: bool = True
    command: str | None = None  # for the header
    annotation: Literal["split", "line", "none"] = "split"
    emit_index_url: bool = True
    emit_find_links: bool = True
    emit_trusted_host: bool = True
    emit_options: bool = True
    strip_extras: bool = True
    newline: Literal["preserve", "lf", "crlf", "native"] = "preserve"
    omit: Sequence[str] = ()  # projects that are solved and checked, and not written


@dataclass(frozen=True, kw_only=True)
class LockRequest(Request):
    """What to lock, and where to write the result."""

    requirements: Sequence[str] = ()  # lines, as in a requirements file
    sources: Sequence[StrPath] = ()  # requirements files, project files, or one environment.yml
    constraints: Sequence[StrPath] = ()
    overrides: Sequence[StrPath] = ()
    extras: Sequence[str] = ()
    all_extras: bool = False
    groups: Sequence[str] = ()
    output: StrPath | None = None  # its pins are kept, and it is then replaced
    format: str | None = None  # by default it follows the output's name
    dry_run: bool = False
    upgrade: bool = False
    upgrade_packages: Sequence[str] = ()
    verify: bool = False  # this installs the lock and runs its code
    verify_with: str | None = None  # Python code that must run in the lock too; it implies `verify`
    keep_installed: bool = False  # what the target has installed stays where it can
    # Compile sdists, folders and repositories against the lock, and lock those wheels. None: as the earlier lock did.
    build: bool | None = None
    wheel_dir: StrPath | None = None  # where those wheels are kept; by default, wheels/ beside the lock
    style: Style = Style()
    settings: Settings = Settings()


@dataclass(frozen=True, kw_only=True)
class CheckRequest(Request):
    """What to check.

    Give one of `lock`, `pins` and `plan`, or none to judge the environment of `settings.python`.
    """

    lock: StrPath | None = None
    pins: Sequence[str] = ()
    plan: Mapping[str, Any] | None = None  # what `pip install --dry-run --report` prints
    extras: Sequence[str] = ()  # these four choose within a pylock.toml or a project manager's lock
    groups: Sequence[str] = ()
    all_extras: bool = False
    all_groups: bool = False
    against: Sequence[str] = ()  # providers; `lock` is then one wheel
    everything: bool = False  # also judge the objects that nothing loads
    settings: Settings = Settings()


@dataclass(frozen=True, kw_only=True)
class InspectRequest(Request):
    """The wheel whose shared objects are to be listed."""

    wheel: StrPath  # a path, a URL or a requirement
    settings: Settings = Settings()


def check_smoke(code: str | None) -> None:
    """Raise InputError if a smoke line is not Python. No choice of versions would mend that."""
    try:
        compile(code or "", "--verify-with", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"--verify-with takes Python code: {error.args[0]}") from None
