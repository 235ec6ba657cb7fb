"""Moved to operations/sessions.py. This stands until its last importer has followed."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    return getattr(import_module("abisolve.operations.sessions"), name)
