"""Resolve requirements to a lock in which every native extension links."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show_json
from abisolve.sources.urls import without_credentials

_DEFAULT_SOURCE = "requirements.in"
# These do not change what a second run would write.
_NOT_IN_HEADER = (
    "upgrade",
    "upgrade_package",
    "cache_dir",
    "offline",
    "symbol_index",
    "no_symbol_index",
    "json",
    "help",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        metavar="SRC",
        nargs="*",
        help=f"requirements files, or - for stdin (default: {_DEFAULT_SOURCE})",
    )
    add("-o", "--output-file", metavar="OUT", help="the lock, or - for stdout (default: SRC with .txt)")
    add("-c", "--constraint", metavar="FILE", action="append", default=[], help="a constraints file")
    add("-U", "--upgrade", action="store_true", help="keep none of the pins in an existing lock")
    add("-P", "--upgrade-package", metavar="NAME", action="append", default=[], help="let this project move")
    add("--no-hashes", action="store_true", help="write no hashes")
    add("--json", action="store_true", help="print the result as JSON")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    from abisolve.cli import summary
    from abisolve.link.wording import counted
    from abisolve.operations.lock import LockRequest, lock

    sources = arguments.sources or [_DEFAULT_SOURCE]
    output = _output(sources, arguments.output_file)
    request = LockRequest(
        sources=sources,
        output=output,
        constraints=arguments.constraint,
        upgrade=arguments.upgrade,
        upgrade_packages=arguments.upgrade_package,
        hashes=not arguments.no_hashes,
        command=_command(arguments),
        settings=options.settings_from(arguments),
    )
    with progress_bars() as progress:
        result = lock(request, progress)
    if arguments.json:
        from abisolve.cli import documents

        show_json(documents.of_lock(result))
    elif output is None:
        sys.stdout.write(result.text)

    packages = counted(len(result.solution.selection.files), "package")
    say(f"locked {packages} for {result.target}" + (f" in {output}" if output else ""))
    say(f"  links were not checked: {result.unchecked}" if result.unchecked else f"  {summary.tally(result.findings)}")
    for line in (
        *(f"moved: {move}" for move in result.moves),
        *result.notices,
        *summary.remarks(result.findings),
    ):
        say(f"  {line}")
    return 0


def _output(sources: list[str], named: str | None) -> Path | None:
    if named is not None:
        return None if named == "-" else Path(named)
    if sources == ["-"]:
        return None
    if len(sources) > 1 or "://" in sources[0]:
        return Path("requirements.txt")
    return Path(os.path.splitext(sources[0])[0] + ".txt")


def _command(arguments: argparse.Namespace) -> str:
    """In a fixed order and spelling, so that the header does not depend on how the command was typed."""
    words = ["abisolve", "lock"]
    for action in arguments.parser._actions:
        value = getattr(arguments, action.dest, None)
        if action.option_strings and action.dest not in _NOT_IN_HEADER and value:
            for item in value if isinstance(value, list) else [value]:
                words.append(action.option_strings[-1] + ("" if item is True else f"={item}"))
    return shlex.join(map(without_credentials, words + arguments.sources))
