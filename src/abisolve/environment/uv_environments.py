"""Moved to managers/uv/environments.py."""

from abisolve.managers.uv.environments import (
    add_uv_sources,
    follow_uv,
    is_uvs,
    names_indexes,
    uv_settings_of,
    with_uv_switches,
)

__all__ = ["add_uv_sources", "follow_uv", "is_uvs", "names_indexes", "uv_settings_of", "with_uv_switches"]
