"""The options and the output of `abisolve install`."""

import argparse
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack

import abisolve
from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.cli.options import MANY, SWITCH
from abisolve.reporting.wordings import python_and_origin
from abisolve.targets.active_environment import named_or_active


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("requirements", metavar="REQ", nargs="*", help="a requirement, a path or a URL, as pip takes it")
    add("-r", "--requirement", metavar="FILE", **MANY, help="install what this file lists")
    add("-e", "--editable", metavar="PATH", **MANY, help="install this project as editable")
    options.add_constraints(parser)
    add("-U", "--upgrade", **SWITCH, help="take the newest of each REQ that fits what is installed")
    add("--allow-replace", metavar="NAME", **MANY, help="let this build go, though no index could give it back")
    add("--require-hashes", **SWITCH, help="install only files whose hashes the requirements give")
    add("--no-build-isolation", **SWITCH, help="build sdists with what the environment has")
    add("-n", "--dry-run", **SWITCH, help="show the plan, and change nothing")
    add("--verify", **SWITCH, help="first import the result in a throw-away copy; this runs the packages' code")
    add("--verify-with", metavar="CODE", help="as --verify, and this Python code must run too")
    add("--json", **SWITCH, help="print the result as JSON")
    options.add_prebuilt(parser)
    options.add_code(parser)
    options.add_common(parser)
    parser.epilog = options.WHICH_ENVIRONMENT


def run(arguments: argparse.Namespace) -> int:
    python = named_or_active(arguments.python)
    arguments.python = python.executable
    editables = [f"-e {shlex.quote(path)}" for path in arguments.editable or ()]
    request = options.request_from(
        abisolve.InstallRequest,
        arguments,
        requirements=[*arguments.requirements, *editables],
        sources=arguments.requirement,
        upgrade=arguments.typed.upgrade,  # `upgrade` in a settings file is about the lock
        settings=options.settings_from(arguments),
    )
    tell = say if arguments.json else show
    say(f"environment: {python_and_origin(python)}")
    result = _install(request, tell)
    if arguments.json:
        show_json(result.to_json())
    tell(result.summary)
    return 0


def _install(request: abisolve.InstallRequest, tell: Callable[[str], None]) -> abisolve.InstallResult:
    """Install, and tell the plan first. The progress bars pause for it, since they take over stdout."""
    with ExitStack() as bars:
        draw = bars.enter_context(progress_bars())

        def tell_plan(planned: abisolve.InstallResult) -> None:
            nonlocal draw
            bars.close()
            tell(planned.plan)
            sys.stdout.flush()  # a notebook reads through a pipe, and must see the plan before the installer starts
            draw = bars.enter_context(progress_bars())

        try:
            return abisolve.install(request, lambda event: draw(event) if draw else None, tell_plan)
        except abisolve.NoSolutionError as error:
            error.__notes__ = []  # they name the target, as the first line has
            raise
