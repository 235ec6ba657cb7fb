"""Judge a lock, a list of exact pins, or an installed environment. Nothing is added or installed."""

from __future__ import annotations

import argparse
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json

_FAULTS_A_PACKAGE = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lock", metavar="LOCK", nargs="?", type=Path, help="without it, the environment of --python is judged")
    add("--json", action="store_true", help="print a verdict for every shared object")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    from abisolve.cli import documents, summary
    from abisolve.link import wording
    from abisolve.operations.check import CheckRequest, check

    settings = options.settings_from(arguments)
    with progress_bars() as progress:
        findings = check(CheckRequest(lock=arguments.lock, everything=arguments.json, settings=settings), progress)
    if arguments.json:
        show_json(documents.of_findings(findings))
    for name in dict.fromkeys(fault.package for fault in findings.errors):
        faults = [fault for fault in findings.errors if fault.package == name]
        shown = wording.most_telling(faults, _FAULTS_A_PACKAGE)
        lines = [line for fault in shown for line in wording.details(fault, findings.versions)]
        if others := sorted({fault.root for fault in faults} - {fault.root for fault in shown}):
            lines.append(f"also failing: {summary.some(others)}")
        (say if arguments.json else show)("\n  ".join([f"{findings.title(name)} does not link:", *lines]))
    say("\n  ".join([summary.tally(findings), *summary.remarks(findings)]))
    if settings.strict and findings.doubts():
        say("error: --strict forbids lacking system libraries, lost modules and unknowns")
        return 1
    return 1 if findings.errors else 0
