"""The options and the output of `abisolve lock`."""

import argparse
import os
import shlex
import sys
from pathlib import Path

import abisolve
from abisolve.cli import options, pip_compile
from abisolve.cli.console import progress_bars, say, show_json
from abisolve.cli.options import MANY, SWITCH
from abisolve.files.lockfile import WRITTEN_FORMATS
from abisolve.managers import has_dependency_table, is_conda_input, manifest_here
from abisolve.reporting.relock_changes import change_line

_USUAL_SOURCES = ("requirements.in", "setup.py", "pyproject.toml", "setup.cfg", "environment.yml", "environment.yaml")
# These do not change what a second run would write.
_NOT_IN_HEADER = {"upgrade", "upgrade_packages", "dry_run", "check", "json", "quiet", "verbose", "refresh", "color"}
_NOT_IN_HEADER |= {"cache_dir", "offline", "symbol_index", "no_symbol_index", "proxy", "timeout", "retries"}
_NOT_IN_HEADER |= {"verify", "verify_with"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "requirements files, pyproject.toml, environment.yml, or - for stdin"
    add("sources", metavar="SRC", nargs="*", help=f"{kinds} (default: requirements.in, or the one that is here)")
    add("-o", "--output-file", metavar="OUT", help="the lock, or - for stdout; pylock.toml gets that format")
    add("--format", choices=list(WRITTEN_FORMATS)[::-1], help="where OUT's name does not say")
    options.add_constraints(parser)
    add("--overrides", "--override", metavar="FILE", **MANY, help="requirements that replace what packages declare")
    add("--extra", dest="extras", metavar="NAME", **MANY, help="also lock this extra of the project")
    add("--all-extras", **SWITCH, help="also lock all its extras")
    add("--group", dest="groups", metavar="NAME", **MANY, help="lock this dependency group, or this pixi environment")
    add("-U", "--upgrade", action=argparse.BooleanOptionalAction, help="keep none of the pins in an existing lock")
    add("-P", "--upgrade-package", dest="upgrade_packages", metavar="NAME", **MANY, help="let this project move")
    add("--keep-installed", **SWITCH, help="solve on top of the active environment, or that of --python")
    building = "compile sdists, folders and repositories against the lock, and lock those wheels; this runs their code"
    add("--build", action=argparse.BooleanOptionalAction, help=building)
    add("--wheel-dir", metavar="PATH", help="where --build keeps them (default: wheels/ beside the lock)")
    add("-n", "--dry-run", **SWITCH, help="print the lock, and write nothing")
    add("--check", **SWITCH, help="write nothing, and fail if the lock would change")
    add("--verify", **SWITCH, help="install and import the lock, and mend what fails; this runs its code")
    add("--verify-with", metavar="CODE", help="as --verify, and this Python code must run too")
    add("--json", **SWITCH, help="print the result as JSON")
    add("-q", "--quiet", **SWITCH, help="say only what is not proved")
    options.add_prebuilt(parser)
    options.add_code(parser)
    options.add_common(parser, several=True)
    pip_compile.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    pip_compile.translate(arguments)
    sources = arguments.sources or _default_sources(has_groups=bool(arguments.groups))
    output = _output(sources, arguments.output_file, arguments.format)
    if arguments.check and output is None:
        raise abisolve.InputError("--check needs a lock file to compare with; name it with -o")
    first = sources[0] if sources else "pyproject.toml"  # its project chooses the Python, unless conda does
    request = options.request_from(
        abisolve.LockRequest,
        arguments,
        sources=sources,
        output=output,
        dry_run=arguments.dry_run or arguments.check,
        style=pip_compile.style_from(arguments, _command(arguments.parser, arguments.typed)),
        settings=options.settings_from(arguments, None if is_conda_input(first) else first),
    )
    with progress_bars(hidden=arguments.quiet) as progress:
        result = abisolve.lock(request, progress)
    if arguments.json:
        show_json(result.to_json())
    elif output is None or arguments.dry_run:
        sys.stdout.write("\n".join(filter(None, [result.text, result.wheels_text])))
    is_stale = arguments.check and result.outdated
    if is_stale:
        say(*(change_line(change, result.report.targets) for change in result.changes))
    if arguments.quiet or is_stale:
        say(*(f"not proved: {doubt}" for doubt in result.report.doubts), *result.ignored)
    else:
        say(result.summary)
    if arguments.verbose:
        for package in result.packages:
            for note in package.notes:
                place = f" (for {'; '.join(package.targets)})" if package.targets else ""
                say(f"  {package.name} {package.version}{place}: {note}")
    if is_stale:
        say(f"error: {output} is {'out of date' if output and output.exists() else 'missing'}; run without --check")
        return 1
    return 0


def _default_sources(has_groups: bool) -> list[str]:
    """The input when none is named: the first usual file in this folder. Groups of a pyproject.toml need none."""
    if has_groups:
        manifest = None if os.path.isfile("pyproject.toml") else manifest_here()
        return [manifest] if manifest else []
    if name := next(filter(_states_requirements, _USUAL_SOURCES), None) or manifest_here():
        return [name]
    example = ", as in `abisolve lock requirements.txt -o requirements.lock`" * os.path.isfile("requirements.txt")
    raise abisolve.InputError(
        f"there is no requirements.in, pyproject.toml or environment.yml here; name a file{example}"
    )


def _states_requirements(name: str) -> bool:
    """Whether a usual input file is here. Many a pyproject.toml or setup.cfg holds only the settings of tools."""
    if not os.path.isfile(name):
        return False
    if name == "pyproject.toml":
        text = Path(name).read_bytes()
        return b"project" in text or b"build-system" in text or has_dependency_table(text)
    return name != "setup.cfg" or b"[options" in Path(name).read_bytes()


def _output(sources: list[str], named: str | None, lock_format: str | None) -> Path | None:
    """Where the lock goes: the file that was named, or else one beside the source. None is stdout."""
    if named is not None:
        return None if named == "-" else Path(named)
    if sources == ["-"]:
        return None
    source = Path(sources[0] if len(sources) == 1 and "://" not in sources[0] else "requirements.in")
    if is_conda_input(source.name):
        lock_format = lock_format or "conda-lock"
    if lock_format not in (None, "requirements") and (writer := WRITTEN_FORMATS[lock_format].writer):
        return source.parent / writer.usual_name
    is_project = source.suffix.lower() in (".toml", ".py", ".cfg")
    return source.parent / ("requirements.txt" if is_project else os.path.splitext(source.name)[0] + ".txt")


def _command(parser: argparse.ArgumentParser, typed: argparse.Namespace) -> str:
    """The command for the lock's header, in a fixed order and spelling, however it was typed."""
    words = ["abisolve", "lock"]
    for action in parser._actions:
        value = getattr(typed, action.dest, None)
        if not action.option_strings or action.dest in _NOT_IN_HEADER or value is None:
            continue
        flags = [flag for flag in action.option_strings if flag.startswith("--")]
        if isinstance(action, argparse.BooleanOptionalAction):
            words.append(flags[not value])
        elif action.nargs == 0:
            if value == action.const:
                words += flags[:1]
        elif action.dest in ("platforms", "python_versions"):
            words.append(f"{flags[0]}={','.join(dict.fromkeys(' '.join(value).replace(',', ' ').split()))}")
        elif action.dest == "gpu_arch":
            words.append(f"{flags[0]}={','.join(value)}")
        else:
            words += [f"{flags[0]}={item}" for item in (value if isinstance(value, list) else [value])]
    return shlex.join(words + typed.sources)
