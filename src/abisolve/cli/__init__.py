"""The command line. Data goes to stdout; progress and diagnostics go to stderr."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from abisolve import __version__
from abisolve.cli import cache, check, crawl, host, index, inspect, lock, which
from abisolve.cli.console import say
from abisolve.errors import AbisolveError, AccessError

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def program() -> NoReturn:
    """The entry point, which may treat the process as its own."""
    # A run makes few cycles, and looking for them among a million symbols took a fifth of its time.
    gc.set_threshold(100_000, 20, 100)
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # httpx's own command, slow to import
    code = main()
    gc.freeze()
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="abisolve",
        description="Lock Python environments so that every native extension links.",
        epilog="Exit codes: 0 done; 1 no solution, or a link fault; 2 bad input; 3 network or disk.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"abisolve {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (lock, check, inspect, which, host, crawl, index, cache):
        name = module.__name__.rpartition(".")[2]
        summary = (module.__doc__ or "").strip()
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=module.run, parser=command)
        module.add_arguments(command)
    words = list(sys.argv[1:] if argv is None else argv)
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        # Only names are repeated: a value may hold a password.
        flags = [word.partition("=")[0] for word in unknown if word.startswith("-")]
        say(f"error: {', '.join(flags) or 'an extra argument'} is not supported; see `{arguments.parser.prog} --help`")
        return 2
    try:
        code: int = arguments.run(arguments)
        sys.stdout.flush()
        return code
    except AbisolveError as error:
        say(f"error: {error}")
        if hint := getattr(error, "hint", None):
            say(f"hint: {hint}")
        return error.exit_code
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    except OSError as error:
        # Python would try to flush stdout again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        say(f"error: {error.filename or 'cannot write the output'}: {error.strerror or error}")
        return AccessError.exit_code
