"""The options that several commands share. One that is not given is None, so that a settings file can fill it in."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from abisolve import Settings

R = TypeVar("R")
CHANNELS = ("stable", "test", "nightly")
SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
MANY: dict[str, Any] = {"action": "append"}
WHICH_PYTHON = "this interpreter or environment (default: the active one, or the project's)"
WHICH_ENVIRONMENT = "Without --python, the environment is the active one, or else that which `pip install` changes."


def count(text: str) -> int:
    """An argparse type: a whole number that is not negative."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, not {text!r}")
    return int(text)


def add_action(actions: Any, name: str, summary: str) -> argparse.ArgumentParser:
    """Add a subcommand, such as the `prune` of `cache prune`, and return its parser."""
    action: argparse.ArgumentParser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    add_cache(action)
    return action


def add_sources(parser: argparse.ArgumentParser) -> None:
    """Add the options for indexes, file selection and the network."""
    add = parser.add_argument_group("sources").add_argument
    add("-i", "--index-url", metavar="URL", help="the main index (default: pip's)")
    add("--extra-index-url", metavar="URL", **MANY, help="another index, whose files compete")
    add("-f", "--find-links", metavar="URL|PATH", **MANY, help="a flat page or a folder of files")
    add("--torch-index-url", metavar="URL", help="the root of a mirror of PyTorch's index (its whl folder)")
    add("--no-index", **SWITCH, help="use only find-links and direct URLs")
    add("--exclude-newer", metavar="DATE", help="ignore files uploaded after this day or moment")
    add("-p", "--pre", **SWITCH, help="allow pre-releases")
    add("--only-binary", metavar="NAMES", **MANY, help="take no sdist for these projects, or :all:")
    add("--no-binary", metavar="NAMES", **MANY, help="take no wheel for these projects, or :all:")
    add("--prefer-binary", **SWITCH, help="prefer an older wheel to a newer sdist")
    summary = "versions that hold for the requirements of builds"
    add("--build-constraint", "--build-constraints", metavar="FILE", **MANY, help=summary)
    add("--no-build-isolation-package", metavar="NAME", **MANY, help="build this with what the environment has")

    add = parser.add_argument_group("network (default: pip's settings)").add_argument
    add("--cert", metavar="FILE", help="the certificates to trust")
    add("--client-cert", metavar="FILE", help="a client certificate with its key")
    add("--trusted-host", metavar="HOST", **MANY, help="do not check this host's certificate")
    add("--proxy", metavar="URL", help="a proxy for all requests")
    add("--timeout", metavar="SECONDS", type=float, help="how long a server may be silent")
    add("--retries", metavar="N", type=count, help="how often to ask again")
    add("--keyring-provider", metavar="HOW", help="auto, import, subprocess or disabled")


def add_prebuilt(parser: argparse.ArgumentParser) -> None:
    """Add the options for wheels that are on no index."""
    add = parser.add_argument_group("wheels that no index has").add_argument
    add("--prebuilt", action=argparse.BooleanOptionalAction, help="also look on the pages of the projects' publishers")
    add("--prebuilt-from", metavar="NAME", **MANY, help="also look in this third party's collection")


def add_code(parser: argparse.ArgumentParser) -> None:
    """Add the options for the user's own code."""
    add = parser.add_argument_group("your own code").add_argument
    add("--code", metavar="PATH", **MANY, help="a script, a notebook or a folder of them, whose imports must work too")
    add("--no-code", **SWITCH, help="leave out the code that the lock's header or the settings file names")


def add_constraints(parser: argparse.ArgumentParser) -> None:
    """Add `--constraint`."""
    summary = "versions that hold if a project is needed"
    parser.add_argument("-c", "--constraint", dest="constraints", metavar="FILE", **MANY, help=summary)


def add_common(parser: argparse.ArgumentParser, *, links: bool = True, several: bool = False) -> None:
    """Add the options of a command that has sources and a target.

    With `links`, also those for link checks. With `several`, also those for more than one target.
    """
    add_sources(parser)
    add = parser.add_argument_group("target").add_argument
    add("--python", metavar="EXE", help=WHICH_PYTHON)
    add(
        "--python-version",
        metavar="X.Y",
        help="another version of CPython; for lock, auto takes the newest with wheels",
    )
    add("--platform", metavar="TAG", help="another platform, such as manylinux_2_28_aarch64")
    if several:
        add("--python-versions", metavar="X.Y,X.Z", **MANY, help="each of these versions of CPython")
        add("--platforms", metavar="TAG,TAG", **MANY, help="each of these platforms, such as linux,macos,windows")
    add("--host", metavar="FILE", type=Path, help="a machine that `abisolve host` saved")
    add("--host-toolkit", **SWITCH, help="count the host's CUDA or ROCm toolkit as present")

    add = parser.add_argument_group("torch and the GPU").add_argument
    add("--torch-backend", metavar="NAME", help="pypi (the usual indexes), auto, cpu, cuNNN, rocmX.Y or xpu")
    add("--torch-channel", choices=CHANNELS, help="default: stable")
    add("--cuda-driver", metavar="VERSION", help="the NVIDIA driver that it must run with, such as 550.54.15")
    add("--gpu-arch", metavar="ARCH", **MANY, help="the GPUs that it must run on, such as A100, sm_90 or gfx942")

    if links:
        add = parser.add_argument_group("links").add_argument
        add("--strict", **SWITCH, help="fail on lacking system libraries, lost modules and unknowns")
        add("--allow-unlinked", metavar="NAME[:GLOB]", **MANY, help="let these objects fail")
        add("--rules", metavar="FILE", type=Path, **MANY, help="more rules on how packages load")
        add("--no-abi", **SWITCH, help="check no links: versions alone")
    add = add_cache(parser, indexes=True)
    add("--config", metavar="FILE", type=Path, help="read [tool.abisolve] here (default: pyproject.toml)")
    add("--no-config", action="store_true", help="read no settings file")


def add_cache(parser: argparse.ArgumentParser, *, indexes: bool = False) -> Any:
    """Add the options for the cache and logging, and return their group's `add_argument`."""
    add = parser.add_argument_group("cache and settings").add_argument
    add("--cache-dir", metavar="PATH", type=Path, help="default: $ABISOLVE_CACHE_DIR, or the user's cache folder")
    add("-v", "--verbose", action="count", help="tell each decision; twice, also each request and cache hit")
    add("--offline", **SWITCH, help="use the cache and local files, and never the network")
    if indexes:
        add("--symbol-index", metavar="URL|PATH", **MANY, help="take facts from this index, which you trust")
        add("--no-symbol-index", **SWITCH, help="do not use the shipped index, or imported ones")
    return add


def request_from(kind: type[R], arguments: argparse.Namespace, **values: object) -> R:
    """A request whose fields are these values, or else the parsed options of the same names. None leaves a default."""
    given = {field.name: getattr(arguments, field.name, None) for field in fields(kind)} | values  # type: ignore[arg-type]
    return kind(**{name: value for name, value in given.items() if value is not None})


def settings_from(arguments: argparse.Namespace, subject: str | None = None) -> Settings:
    """The `Settings` that the parsed options give. The target is that of the project that `subject` lies in."""
    project = subject and ("." if subject == "-" or "://" in subject else subject)
    return request_from(Settings, arguments, project=project)
