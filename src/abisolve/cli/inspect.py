"""List a wheel's shared objects, with what each needs, exports and imports."""

from __future__ import annotations

import argparse

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheel", metavar="WHEEL", help="a path, a URL or NAME==VERSION")
    parser.add_argument("--json", action="store_true", help="print every symbol")
    options.add_common(parser, links=False)


def run(arguments: argparse.Namespace) -> int:
    from abisolve.cli import documents
    from abisolve.facts import Unreadable
    from abisolve.link.wording import counted
    from abisolve.operations.inspect import InspectRequest, inspect

    with progress_bars() as progress:
        result = inspect(InspectRequest(wheel=arguments.wheel, settings=options.settings_from(arguments)), progress)
    if arguments.json:
        show_json(documents.of_inspection(result))
    else:
        show(f"{result.file.filename}: {counted(len(result.objects), 'shared object')}")
    code = 0
    for path, facts in result.objects.items():
        if isinstance(facts, Unreadable):
            say(f"error: cannot read {path} in {result.file.filename}: {facts.reason}")
            code = InputError.exit_code
        elif not arguments.json:
            rows = {
                "machine": facts.machine,
                "soname": facts.soname,
                "needs": ", ".join(facts.needed),
                "rpath": ":".join(facts.rpath),
                "runpath": ":".join(facts.runpath or ()),
                "symbols": f"{len(facts.exports.columns[0])} exported, {len(facts.imports.columns[0])} imported",
            }
            show("\n".join(["", path, *(f"  {label:8} {value}" for label, value in rows.items() if value)]))
    return code
