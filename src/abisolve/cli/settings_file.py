"""Options from `[tool.abisolve]`, or from that of pip-tools. The command line overrides them."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from abisolve import InputError
from abisolve.cli import lock
from abisolve.cli.console import say
from abisolve.targets.environment_folders import locate, runs_project_files
from abisolve.util.text import line_of, read_text, read_toml

_PATHS = {"FILE", "PATH", "OUT", "SRC", "URL|PATH"}  # by metavar: these are relative to the file that names them
# pip-tools names these keys for its function's parameters, and not for its flags.
_ALIASES = {"src-files": "sources", "extras": "extra", "upgrade-packages": "upgrade-package"}
_TARGET = ("python-version", "python-versions", "platform", "platforms", "host")
# Either of a pair that is typed replaces the other in the file.
_COUNTERPARTS = {"platform": "platforms", "python-version": "python_versions"}
_COUNTERPARTS |= {"platforms": "platform", "python-versions": "python_version", "code": "no_code", "no-code": "code"}
_PIP_SYNC_ONLY = ("sync", "ask", "force", "user", "python-executable")


def apply(arguments: argparse.Namespace) -> None:
    """Fill in each option that the command line left unset."""
    if not hasattr(arguments, "no_config") or arguments.no_config:
        return
    for path, table in _find(arguments):
        _fill_in(arguments, path, table)


def _fill_in(arguments: argparse.Namespace, path: Path, table: Mapping[str, Any]) -> None:
    lock_parser = argparse.ArgumentParser()
    lock.add_arguments(lock_parser)
    of_command, of_lock = _actions(arguments.parser), _actions(lock_parser)
    places = {}  # of the options that the file has filled in
    for key, value in table.items():
        name = key.lower().replace("_", "-")
        name, place = _ALIASES.get(name, name), line_of(read_text(path), key, path)
        if name not in of_lock:
            raise InputError(f"{key} is not an option that abisolve supports", place)
        # `extra` and `group` say what to lock. A lock that is checked has already been made from them.
        if arguments.command != "lock" and name in ("extra", "group", "all-extras"):
            continue
        # `explain` and `install` work on an installed environment, and a typed target replaces the file's as a whole.
        is_typed = arguments.command in ("explain", "install") or arguments.typed.python or arguments.typed.host
        if (is_typed and name in _TARGET) or getattr(arguments.typed, _COUNTERPARTS.get(name, ""), None):
            continue
        if (action := of_command.get(name)) and getattr(arguments, action.dest) in (None, []):
            try:
                setattr(arguments, action.dest, _value(action, name, value, path.parent))
            except (ValueError, argparse.ArgumentTypeError) as error:
                raise InputError(f"{key} {error}", place) from error
            places[action.dest] = place
    _guard_running_code(arguments, places, path.parent)


def _guard_running_code(arguments: argparse.Namespace, places: Mapping[str, str], folder: Path) -> None:
    """Keep a settings file from running code unnoticed, since it may have come with someone else's project.

    A command that changes nothing refuses or ignores such a setting. Any other obeys it, and says so.
    """
    typed = arguments.typed
    is_dry = getattr(arguments, "check", None) or getattr(arguments, "dry_run", None)
    only_looks = is_dry or arguments.command not in ("lock", "install", "fix", "verify")
    running = {}  # by key, what it runs
    if "python" in places and (program := locate(arguments.python)) and runs_project_files(program, folder):
        if only_looks:
            cause = f"python names {program}, which is not an installed Python or a link to one"
            advice = "a command that only looks runs no program on a setting alone; give it as --python"
            raise InputError(f"{cause}, and {advice}", places["python"])
        running["python"] = program
    is_asked = getattr(typed, "verify", None) or getattr(typed, "verify_with", None) is not None
    for key, code in (("verify", "the packages' code"), ("verify-with", "its code, and that of the packages")):
        name = key.replace("-", "_")
        if name not in places or getattr(arguments, name) is False:
            continue
        if only_looks and not is_asked:
            setattr(arguments, name, None)
            advice = "a command that only looks runs no code on a setting alone; give --verify"
            say(f"warning: {places[name]}: nothing is verified, in spite of `{key}`: {advice}")
        else:
            running[key] = code
    if "build" in places and arguments.build and not only_looks:
        running["build"] = "the code of each sdist, folder and repository"
    for key, code in running.items() if not typed.config else ():  # whoever names a file knows it
        say(f"{places[key.replace('-', '_')]}: `{key}` runs {code}")


def _find(arguments: argparse.Namespace) -> list[tuple[Path, dict[str, Any]]]:
    """The settings files beside a source or else in this folder, each with its table of options. The first wins."""
    if arguments.config:
        return [(arguments.config, _table(arguments.config, arguments.command) or {})]
    sources = getattr(arguments, "sources", None) or []
    if arguments.command == "fix":  # its project's settings hold from any folder
        from abisolve.managers.discovery import find_manager  # imported late, to keep the managers out of `lock`

        sources = [str(find_manager(Path(arguments.path)).manifest)]
    folders = dict.fromkeys([*(Path(source).parent for source in sources if "://" not in source), Path()])
    found: list[tuple[Path, dict[str, Any]]] = []
    for folder in folders:
        for path in (folder / ".pip-tools.toml", folder / "pyproject.toml"):
            text = read_text(path) if path.is_file() else ""
            # As in pip-tools, its own file stands in the place of its table in pyproject.toml.
            command = "" if found else arguments.command
            if ("abisolve" in text or "pip-tools" in text) and (table := _table(path, command)) is not None:
                found.append((path, table))
        if found:
            break
    return found


def _table(path: Path, command: str) -> dict[str, Any] | None:
    """The options that a TOML file gives a command. None if it has no table for it."""
    try:
        tools = read_toml(path).get("tool", {})
        if "abisolve" in tools:
            return dict(tools["abisolve"].items())
        if "pip-tools" not in tools or command != "lock":
            return None
        merged = tools["pip-tools"] | tools["pip-tools"].get("compile", {})
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path}: settings must stand in a table, such as [tool.abisolve]") from error
    return {key: value for key, value in merged.items() if key not in ("compile", *_PIP_SYNC_ONLY)}


def _actions(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    """A parser's options, by the names that a settings file uses."""
    actions = (action for action in parser._actions if action.dest not in ("help", "version", "lock", "path"))
    return {flag.removeprefix("--"): action for action in actions for flag in action.option_strings or [action.dest]}


def _value(action: argparse.Action, name: str, value: Any, folder: Path) -> Any:
    """A TOML value as argparse would have stored it. Paths are taken as relative to `folder`."""
    if action.nargs == 0:
        if not isinstance(value, int):  # pip-tools counts `verbose` and `quiet`
            raise ValueError("must be true or false")
        if isinstance(action, argparse.BooleanOptionalAction):
            return bool(value) != name.startswith("no-")
        if isinstance(action, argparse._CountAction):
            return int(value)
        return action.const if value else not action.const
    is_list = action.nargs == "*" or isinstance(action, argparse._AppendAction)
    values = []
    items = value if is_list and isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, bool | list | dict):
            raise ValueError(f"must be {'a list of strings' if is_list else 'a string'}")
        text = item.isoformat() if hasattr(item, "isoformat") else str(item)
        if isinstance(item, float) and action.type is None:
            raise ValueError(f'must be a string: write "{text}" in quotes')  # 3.10 would be read as 3.1
        if action.choices and text.lower() not in action.choices:
            raise ValueError(f"must be one of {', '.join(action.choices)}")
        if action.metavar in _PATHS and "://" not in text and text != "-":
            text = os.path.normpath(folder / os.path.expanduser(text))
        values.append(action.type(text) if callable(action.type) else text)
    return values if is_list else values[0]
