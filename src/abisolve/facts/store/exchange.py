"""Moved to project_files.py."""

from abisolve.facts.store.project_files import wheels_in as wheels_in
