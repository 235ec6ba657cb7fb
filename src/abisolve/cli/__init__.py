"""The command line: a module for each command. Data goes to stdout; progress and diagnostics go to stderr.

Until `program` has undone a killed install, only the standard library may be imported.
"""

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
from abisolve.data.project_managers import tool_titles
from abisolve.environment import WORKSPACE_PREFIX
from abisolve.reporting.refusal_errors import refusals_as_errors
from abisolve.util.words import listed

# Each has a module of its name in this package, with `add_arguments` and `run`.
_COMMANDS = {
    "lock": "Resolve requirements to a lock in which every native extension links.",
    "install": "Add packages to an environment so that they link, and keep what is installed.",
    "check": "Judge a lock, a list of exact pins, or an installed environment. Nothing is added or installed.",
    "verify": (
        "Install a lock into a throw-away environment and really import and load it. This runs the packages' code."
    ),
    "explain": "Say why an import or a GPU's kernel fails, from its traceback, and which command mends it.",
    "inspect": "List a wheel's shared objects, with what each needs, exports and imports, and its GPU kernels.",
    "which": "Say which releases provide a symbol, a library or a Python name.",
    "matrix": "Compute which releases of a package work with which releases of a provider, or run on which GPUs.",
    "fix": f"Mend a requirements.txt, an environment.yml or a {listed(tool_titles(), 'or')} project, by bounds in it.",
    "host": "Save this machine's interpreter, libraries and GPU as a profile, for `--host FILE` elsewhere.",
    "crawl": "Read the wheels of named projects into the cache, or into a symbol index. Run it again to resume.",
    "index": "Export, import, merge or describe symbol indexes.",
    "cache": "Describe, prune or empty the cache.",
    "completion": "Print a script that completes abisolve's commands and options in a shell.",
}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def program() -> NoReturn:
    """The entry point of the `abisolve` program. Unlike `main`, it changes settings of the process, and exits."""
    # A run makes few cycles, and looking for them among a million symbols took a fifth of its time.
    gc.set_threshold(300_000, 20, 100)
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # the `httpx` command, slow to import
    prepare_streams()
    _undo_killed_install()
    code = main()
    # Every file is closed by now. Python would go on to free each object in turn, which takes a tenth of a warm run.
    atexit.register(_exit_at_once, code)
    sys.exit(code)


def _undo_killed_install() -> None:
    """Undo a killed install into the environment that runs abisolve. A dependency may be half replaced."""
    sites = [folder for folder in sys.path if folder.endswith("-packages")]
    with suppress(OSError, AbisolveError):  # a command that reads the environment reports these
        folders = filter(os.path.isdir, (sys.prefix, *sites))
        if any(name.startswith(WORKSPACE_PREFIX) for folder in folders for name in os.listdir(folder)):
            # Imported late, as almost no run needs the installer.
            from abisolve.environment.install.environment_lock import finish_installs

            finish_installs(sys.prefix, sites)


def _exit_at_once(code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)


def _parser(words: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """The parser for a command line, or for all of them. Only a command that is named is imported, to start quickly."""
    parser = argparse.ArgumentParser(
        prog="abisolve",
        description="Lock Python environments so that every native extension links.",
        epilog="Exit codes: 0 done; 1 no solution, or a link fault; 2 bad input; 3 network or disk.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"abisolve {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name in words[:1] if words and words[0] in _COMMANDS else _COMMANDS:
        command = commands.add_parser(name, help=_COMMANDS[name], description=_COMMANDS[name], allow_abbrev=False)
        if words is None or name in words:
            _add_options(command, name)
    return parser


def _add_options(command: argparse.ArgumentParser, name: str) -> None:
    module = import_module(f"abisolve.cli.{name}")
    command.set_defaults(run=module.run, parser=command, make_parser=_parser)
    module.add_arguments(command)
    command.add_argument("--version", action="version", version=f"abisolve {__version__}", help=argparse.SUPPRESS)
    # argparse would begin each error with a screenful of options.
    formatter = command._get_formatter()
    operands = [formatter._format_args(action, action.dest) for action in command._get_positional_actions()]
    command.usage = f"%(prog)s [options] {' '.join(operands)}"


def _parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with the settings file filled in. Their `typed` holds the command line alone."""
    from abisolve.cli import settings_file  # imported late, since it needs more than the standard library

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
    settings_file.apply(arguments)
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. Errors are printed, and not raised."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        is_quiet = any(getattr(arguments, name, False) for name in ("quiet", "json"))
        with log_to_stderr(getattr(arguments, "verbose", None) or 0, is_quiet), refusals_as_errors():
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
