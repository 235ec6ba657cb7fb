"""The settings that every operation takes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from abisolve.errors import InputError
from abisolve.sources.filenames import normal_name


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the command-line option of the same name."""

    index_url: str | None = None
    extra_index_url: Sequence[str] = ()
    find_links: Sequence[str] = ()
    no_index: bool = False
    exclude_newer: str | None = None
    pre: bool = False
    only_binary: Sequence[str] = ()
    no_binary: Sequence[str] = ()

    python: str | None = None
    python_version: str | None = None
    platform: str | None = None
    host: Path | None = None
    host_toolkit: bool = False

    torch_backend: str | None = None
    torch_channel: str | None = None
    torch_index_url: str | None = None
    cuda_driver: str | None = None
    gpu_arch: Sequence[str] = ()

    rules: Sequence[Path] = ()
    allow_unlinked: Sequence[str] = ()
    strict: bool = False
    no_abi: bool = False

    cache_dir: Path | None = None
    offline: bool = False
    symbol_index: Sequence[str] = ()
    no_symbol_index: bool = False


def cutoff(text: str | None) -> datetime | None:
    """The first moment that is too new. A date includes that whole day in the local time zone, as in uv."""
    if text is None:
        return None
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.combine(date.fromisoformat(text) + timedelta(days=1), time()).astimezone(UTC)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"--exclude-newer {text} is not a date (2026-12-24) or a time (2026-12-24T18:00:00Z)"
        ) from None


def allowances(texts: Sequence[str]) -> list[tuple[str, str]]:
    return [(normal_name(name), glob or "*") for name, _, glob in (text.partition(":") for text in texts)]
