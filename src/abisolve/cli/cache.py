"""The options and the output of `abisolve cache`."""

import argparse

from abisolve.cli import options
from abisolve.cli.console import say, show, show_json
from abisolve.operations import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    info = options.add_action(actions, "info", "say where it is and what it holds")
    info.add_argument("--json", action="store_true", help="print it as JSON")
    add = options.add_action(actions, "prune", "remove what is no longer of use").add_argument
    unused = "what has not been used for so long (default: 90)"
    add("--unused-days", metavar="N", type=options.count, default=90, help=unused)
    add("--nightly-days", metavar="N", type=options.count, default=60, help="nightlies that are older (default: 60)")
    options.add_action(actions, "clean", "remove everything")


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings_from(arguments)
    if arguments.action == "clean":
        say(f"freed {cache.clean_cache(settings) / 1e6:.1f} MB")
    elif arguments.action == "prune":
        say(f"freed {cache.prune_cache(arguments.unused_days, arguments.nightly_days, settings) / 1e6:.1f} MB")
    elif arguments.json:
        show_json(cache.describe_cache(settings))
    else:
        show("\n".join(f"{name:9} {value}" for name, value in cache.describe_cache(settings).items()))
    return 0
