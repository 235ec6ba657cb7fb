"""The options and the output of `abisolve inspect`."""

import argparse

import abisolve
from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.reporting.command_output import object_text
from abisolve.util.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheel", metavar="WHEEL", help="a path, a URL or NAME==VERSION")
    parser.add_argument("--json", **options.SWITCH, help="print every symbol")
    options.add_common(parser, links=False)


def run(arguments: argparse.Namespace) -> int:
    request = abisolve.InspectRequest(wheel=arguments.wheel, settings=options.settings_from(arguments, "."))
    with progress_bars() as progress:
        result = abisolve.inspect(request, progress)
    if arguments.json:
        show_json(result.to_json())
    else:
        show(f"{result.filename}: {counted(len(result.objects), 'shared object')}")
        if result.architectures:
            show(f"compiled for {', '.join(result.architectures)}")
    for entry in result.objects:
        if entry.error:
            say(f"error: cannot read {entry.path} in {result.filename}: {entry.error}")
        elif not arguments.json:
            show(object_text(entry))
    return abisolve.InputError.exit_code if any(entry.error for entry in result.objects) else 0
