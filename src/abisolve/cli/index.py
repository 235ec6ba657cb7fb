"""The options and the output of `abisolve index`."""

import argparse
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import say, show, show_json
from abisolve.operations import index
from abisolve.reporting.command_output import index_lines
from abisolve.util.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    export = options.add_action(actions, "export", "write what the cache knows of wheels as an index")
    export.add_argument("folder", metavar="FOLDER", type=Path)
    export.add_argument("projects", metavar="PROJECT", nargs="*", help="default: all")
    into = options.add_action(actions, "import", "copy indexes into the cache")
    merge = options.add_action(actions, "merge", "join indexes into one")
    merge.add_argument("-o", "--output", dest="folder", metavar="FOLDER", type=Path, required=True)
    for action in (into, merge):
        action.add_argument("locations", metavar="URL|PATH", nargs="+")
    for action in (export, merge):
        add = action.add_argument
        add("--nightly-days", metavar="N", type=options.count, help="leave out nightlies that are older")
    info = options.add_action(actions, "info", "list what an index holds")
    info.add_argument("location", metavar="URL|PATH", nargs="?", help="default: the index that ships with abisolve")
    info.add_argument("--json", action="store_true", help="print it as JSON")


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings_from(arguments)
    if arguments.action == "import":
        say(f"imported {counted(index.import_indexes(arguments.locations, settings), 'wheel')}")
    elif arguments.action == "export":
        count = index.export_index(arguments.folder, arguments.projects, arguments.nightly_days, settings)
        say(f"wrote {counted(count, 'wheel')} to {arguments.folder}")
    elif arguments.action == "merge":
        count = index.merge_indexes(arguments.locations, arguments.folder, arguments.nightly_days, settings)
        say(f"wrote {counted(count, 'wheel')} to {arguments.folder}")
    elif arguments.json:
        show_json(index.describe_index(arguments.location, settings))
    else:
        show(*index_lines(index.describe_index(arguments.location, settings)))
    return 0
