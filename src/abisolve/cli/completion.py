"""The options and the output of `abisolve completion`."""

import argparse
import sys

import shtab

_PATH_METAVARS = {"SRC", "LOCK", "OUT", "FILE", "PATH", "URL|PATH", "EXE", "WHEEL"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"), help="the shell that is to read it")


def run(arguments: argparse.Namespace) -> int:
    parser = arguments.make_parser()
    _mark_paths(parser)
    sys.stdout.write(shtab.complete(parser, arguments.shell))
    return 0


def _mark_paths(parser: argparse.ArgumentParser) -> None:
    """Have the shell offer files for each argument that takes one, in all commands."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _mark_paths(command)
        elif action.metavar in _PATH_METAVARS:
            action.complete = shtab.FILE  # type: ignore[attr-defined]
