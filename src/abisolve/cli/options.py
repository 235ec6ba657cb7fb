"""The options that several commands share."""

from __future__ import annotations

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from abisolve.operations.settings import Settings

CHANNELS = ("stable", "test", "nightly")


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def add_action(actions: Any, name: str, summary: str) -> argparse.ArgumentParser:
    action: argparse.ArgumentParser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    add_cache(action)
    return action


def add_sources(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sources").add_argument
    add("-i", "--index-url", metavar="URL", help="the main index (default: pip's)")
    add("--extra-index-url", metavar="URL", action="append", help="another index, whose files compete")
    add("-f", "--find-links", metavar="URL|PATH", action="append", help="a flat page or a folder of files")
    add("--torch-index-url", metavar="URL", help="the root of a mirror of PyTorch's index (its whl folder)")
    add("--no-index", action="store_true", help="use only find-links and direct URLs")
    add("--exclude-newer", metavar="DATE", help="ignore files uploaded after this day or moment")
    add("-p", "--pre", action="store_true", help="allow pre-releases")
    add("--only-binary", metavar="NAMES", action="append", help="take no sdist for these projects, or :all:")
    add("--no-binary", metavar="NAMES", action="append", help="take no wheel for these projects, or :all:")


def add_common(parser: argparse.ArgumentParser, *, links: bool = True) -> None:
    add_sources(parser)
    add = parser.add_argument_group("target").add_argument
    add(
        "--python",
        metavar="EXE",
        help="this interpreter or environment (default: the one that runs abisolve)",
    )
    add("--python-version", metavar="X.Y", help="another version of CPython")
    add("--platform", metavar="TAG", help="another platform, such as manylinux_2_28_aarch64")
    add("--host", metavar="FILE", type=Path, help="a machine that `abisolve host` saved")
    add("--host-toolkit", action="store_true", help="count the host's CUDA or ROCm toolkit as present")

    add = parser.add_argument_group("torch").add_argument
    add("--torch-backend", metavar="NAME", help="auto, cpu, cuNNN, rocmX.Y or xpu")
    add("--torch-channel", choices=CHANNELS, help="default: stable")
    add("--cuda-driver", metavar="VERSION", help="for auto: the target's NVIDIA driver, such as 550.54.15")
    add(
        "--gpu-arch",
        metavar="ARCH",
        action="append",
        help="for auto: the target's GPU, such as sm_90 or gfx942",
    )

    if links:
        add = parser.add_argument_group("links").add_argument
        add(
            "--strict",
            action="store_true",
            help="fail on lacking system libraries, lost modules and unknowns",
        )
        add("--allow-unlinked", metavar="NAME[:GLOB]", action="append", help="let these objects fail")
        add("--rules", metavar="FILE", type=Path, action="append", help="more rules on how packages load")
        add("--no-abi", action="store_true", help="check no links: versions alone")
    add_cache(parser, indexes=True)


def add_cache(parser: argparse.ArgumentParser, *, indexes: bool = False) -> None:
    add = parser.add_argument_group("cache").add_argument
    add(
        "--cache-dir",
        metavar="PATH",
        type=Path,
        help="default: $ABISOLVE_CACHE_DIR, or the user's cache folder",
    )
    add("--offline", action="store_true", help="use the cache and local files, and never the network")
    if indexes:
        add("--symbol-index", metavar="URL|PATH", action="append", help="take facts from this index, which you trust")
        add("--no-symbol-index", action="store_true", help="do not use the index that ships with abisolve")


def settings_from(arguments: argparse.Namespace) -> Settings:
    given = {field.name: getattr(arguments, field.name, None) for field in fields(Settings)}
    return Settings(**{name: value for name, value in given.items() if value is not None})
