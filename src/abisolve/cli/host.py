"""The options and the output of `abisolve host`."""

import argparse
import sys
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import say
from abisolve.operations.host import describe_host
from abisolve.util.atomic_write import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output-file", metavar="FILE", default="-", help="where to write it (default: stdout)")
    add("--python", metavar="EXE", help=options.WHICH_PYTHON)
    options.add_cache(parser)


def run(arguments: argparse.Namespace) -> int:
    text = describe_host(options.settings_from(arguments))
    if arguments.output_file == "-":
        sys.stdout.write(text)
    else:
        write_atomically(Path(arguments.output_file), text.encode())
        say(f"saved this machine in {arguments.output_file}")
    return 0
