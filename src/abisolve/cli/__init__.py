"""The command line. Data goes to stdout; progress and diagnostics go to stderr."""

import argparse
import atexit
import errno
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from abisolve import AbisolveError, AccessError, InputError, __version__
from abisolve.cli.console import log_to_stderr, prepare_streams, say
from abisolve.environment import WORKSPACE_PREFIX

_COMMANDS = (
    "lock",
    "install",
    "check",
    "verify",
    "explain",
    "inspect",
    "which",
    "matrix",
    "fix",
    "host",
    "crawl",
    "index",
    "cache",
    "completion",
)
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def program() -> NoReturn:
    """The entry point, which may treat the process as its own."""
    # A run makes few cycles, and looking for them among a million symbols took a fifth of its time.
    gc.set_threshold(300_000, 20, 100)
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # httpx's own command, slow to import
    prepare_streams()
    _restore_own_environment()
    code = main()
    # Every file is closed by now. Python would go on to free each object in turn, which takes a tenth of a warm run.
    atexit.register(_exit_at_once, code)
    sys.exit(code)


def _restore_own_environment() -> None:
    """Undo a killed install into abisolve's own environment. It may have left one of our dependencies in halves."""
    sites = [folder for folder in sys.path if folder.endswith("-packages")]
    with suppress(OSError, AbisolveError):  # a command that reads the environment reports these
        folders = filter(os.path.isdir, (sys.prefix, *sites))
        if any(name.startswith(WORKSPACE_PREFIX) for folder in folders for name in os.listdir(folder)):
            from abisolve.environment.install.environment_lock import finish_installs

            finish_installs(sys.prefix, sites)


def _exit_at_once(code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """The argument parser. Only the command that is named is imported and given its options, to start quickly."""
    parser = argparse.ArgumentParser(
        prog="abisolve",
        description="Lock Python environments so that every native extension links.",
        epilog="Exit codes: 0 done; 1 no solution, or a link fault; 2 bad input; 3 network or disk.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"abisolve {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name in [name for name in words[:1] if name in _COMMANDS] or _COMMANDS:
        module = import_module(f"abisolve.cli.{name}")
        summary = (module.__doc__ or "").strip()
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=module.run, parser=command, make_parser=lambda: _parser([]))
        module.add_arguments(command)
        command.add_argument("--version", action="version", version=f"abisolve {__version__}", help=argparse.SUPPRESS)
        # argparse would begin each error with a screenful of options.
        operands = [action for action in command._actions if not action.option_strings]
        formatter = command._get_formatter()
        command.usage = f"%(prog)s [options] {' '.join(formatter._format_args(a, a.dest) for a in operands)}"
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with the settings file filled in. Their `typed` holds the command line alone."""
    from abisolve.cli import config  # it brings most modules, which load faster once `program` has calmed the collector

    # argparse takes a value that starts with a dash for an option.
    if "--pip-args" in words[:-1]:
        at = words.index("--pip-args")
        words[at : at + 2] = [f"--pip-args={words[at + 1]}"]
    arguments, unknown = _parser(words).parse_known_args(words)
    # Only names are repeated: a value may hold a password.
    flags = [word.partition("=")[0] for word in unknown if word.startswith("-") and word != "-"]
    if unknown and not flags and arguments.command == "lock":
        arguments.sources += unknown  # files on both sides of an option
    elif unknown and not flags and arguments.command == "install":
        arguments.requirements += unknown
    elif unknown:
        refused = ", ".join(flags) or "more than one file or name"
        raise InputError(f"{refused} is not supported; see `{arguments.parser.prog} --help`")
    arguments.typed = argparse.Namespace(**vars(arguments))
    config.apply(arguments)
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. Errors are printed, and not raised."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        with log_to_stderr(getattr(arguments, "verbose", None) or 0):
            code: int = arguments.run(arguments)
        sys.stdout.flush()
        return code
    except AbisolveError as error:
        say(f"error: {error}")
        if hint := getattr(error, "hint", None):
            say(f"hint: {hint}")
        for note in getattr(error, "__notes__", ()):
            say(f"note: {note}")
        return error.exit_code
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    except OSError as error:
        # Python would try to flush stdout again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # Windows calls a write to a closed pipe an invalid argument.
        is_closed = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
        if is_closed or isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        say(f"error: {error.filename or 'cannot write the output'}: {error.strerror or error}")
        return AccessError.exit_code
