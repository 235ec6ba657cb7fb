"""The flags of pip-compile that say how a lock is written, or that have another name here."""

import argparse
import os
import shlex

from abisolve import InputError, Style
from abisolve.cli import options
from abisolve.cli.options import MANY, SWITCH
from abisolve.data.project_names import UNSAFE_FOR_PIP_COMPILE

_HIDDEN = argparse.SUPPRESS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add pip-compile's flags to `lock`."""
    add = parser.add_argument_group("how the lock is written").add_argument
    either = argparse.BooleanOptionalAction
    add("--no-hashes", dest="hashes", action="store_const", const=False, help="write no hashes")
    add("--generate-hashes", dest="hashes", action="store_const", const=True, help="write them (the default)")
    add("--header", action=either, help="say how the lock was made")
    add("--annotate", action=either, help="say what needs each package")
    add("--annotation-style", choices=("line", "split"), help="on one line, or on one for each (the default)")
    add("--emit-index-url", action=either, help="name the indexes")
    add("--emit-find-links", action=either, help="name the find-links")
    add("--emit-trusted-host", action=either, help="name the trusted hosts")
    add("--emit-options", action=either, help="write any options at all")
    add("--strip-extras", action=either, help="leave extras out of the pins (the default)")
    add("--allow-unsafe", action=either, help="pin pip, setuptools and distribute too (the default)")
    add("--unsafe-package", metavar="NAME", **MANY, help="leave this project out of the lock")
    newlines = ("lf", "crlf", "native", "preserve")
    add("--newline", type=str.lower, choices=newlines, help="default: as the existing lock has them")

    # docs/reference/inputs.md lists these.
    add("--build-isolation", action=either, help=_HIDDEN)
    add("--uploaded-prior-to", help=_HIDDEN)
    add("--pip-args", help=_HIDDEN)
    add("--resolver", help=_HIDDEN)
    add("--reuse-hashes", action=either, help=_HIDDEN)
    add("--color", action=either, help=_HIDDEN)
    add("--max-rounds", type=options.count, help=_HIDDEN)
    add(
        "--rebuild", "-r", dest="refresh", **SWITCH, help="ask again for cached index pages, and take no earlier answer"
    )


def translate(arguments: argparse.Namespace) -> None:
    """Set abisolve's options from the flags of pip-compile that mean the same."""
    if arguments.resolver not in (None, "backtracking"):
        raise InputError(f"--resolver={arguments.resolver} is not supported: the solver always backtracks")
    if moment := arguments.uploaded_prior_to:
        arguments.exclude_newer = f"{moment}T00:00:00" if len(moment) == len("2026-12-24") else moment
    arguments.no_build_isolation = arguments.build_isolation is False
    if arguments.pip_args:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        options.add_sources(parser)
        parser.add_argument("--no-build-isolation", **SWITCH)
        parser.add_argument("--default-timeout", dest="timeout", type=float)
        parser.add_argument("--no-cache-dir", "--no-input", "--disable-pip-version-check", dest="ignored", **SWITCH)
        try:
            _, unknown = parser.parse_known_args(shlex.split(arguments.pip_args), arguments)
        except (argparse.ArgumentError, ValueError) as error:
            raise InputError(f"--pip-args: {error}") from error
        if unknown:
            flag = unknown[0].partition("=")[0] if unknown[0].startswith("-") else "a word that is no option"
            raise InputError(f"{flag} is not supported in --pip-args")


def style_from(arguments: argparse.Namespace, command: str) -> Style:
    """The `Style` that the parsed options give. `command` goes in the lock's header."""
    unsafe = UNSAFE_FOR_PIP_COMPILE if arguments.allow_unsafe is False else None
    return options.request_from(
        Style,
        arguments,
        command=os.environ.get("CUSTOM_COMPILE_COMMAND") or command,
        annotation="none" if arguments.annotate is False else arguments.annotation_style,
        omit=None if arguments.allow_unsafe else arguments.unsafe_package or unsafe,
    )
