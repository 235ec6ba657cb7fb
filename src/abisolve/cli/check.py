"""Judge a lock, a list of exact pins, or an installed environment. Nothing is added or installed."""

from __future__ import annotations

import argparse

import abisolve
from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.cli.options import MANY, SWITCH


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "requirements.txt, pylock.toml, uv.lock, a conda lock, or pip's --report as .json"
    add("lock", metavar="LOCK", nargs="?", help=f"{kinds}; without it, the environment of --python is judged")
    add("--extra", metavar="NAME", **MANY, help="with this extra of a pylock.toml or a uv.lock")
    add("--group", metavar="NAME", **MANY, help="with this dependency group, and not the default ones")
    add("--against", metavar="PROVIDER", **MANY, help="LOCK is a wheel: say which releases of this it links against")
    add("--json", **SWITCH, help="print a verdict for every shared object")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    request = abisolve.CheckRequest(
        lock=arguments.lock,
        extras=arguments.extra or (),
        groups=arguments.group or (),
        against=arguments.against or (),
        everything=bool(arguments.json),
        settings=options.settings_from(arguments),
    )
    with progress_bars() as progress:
        report = abisolve.check(request, progress)
    if arguments.json:
        show_json(report.to_json())
    if report.explanation:
        (say if arguments.json else show)(report.explanation)
    for line in [f"to mend it: {report.repair}"] * bool(report.repair) + [f"declare: {text}" for text in report.ranges]:
        (say if arguments.json else show)(line)
    say(report.summary)
    if report.explanation and not (arguments.lock or report.repair):
        say("no `pip install` that mends it was found with these sources; `abisolve lock` says what stands in the way")
    if arguments.strict and report.doubts:
        say("error: --strict forbids lacking system libraries, lost modules and unknowns")
    return 0 if report.ok else 1
