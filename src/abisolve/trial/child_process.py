"""Run child_script.py with an environment's interpreter, and read the outcomes that it writes."""

import json
import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from abisolve.data.project_names import COMMAND_CLASSES
from abisolve.model.trial_results import SMOKE, Want
from abisolve.model.urls import with_slashes
from abisolve.trial import child_script
from abisolve.util.processes import run_child

_STACK_LINE = re.compile(r'\s+File "(.+)", line ')
# The settings of installers hold the credentials of indexes, and a shell changes the others at each command.
_WITHHELD = re.compile(r"(?:PIP|UV)_.*|_|PWD|OLDPWD|SHLVL")
_LAST_LINES = 3
_STEPS_ON_WINDOWS = 8  # however many modules a child has, it gets the time of no more
_OUT_OF_TIME = -14  # ended by SIGALRM
_OUT_OF_MEMORY = (-9, 0xC0000017, 0xC000012D)  # ended by SIGKILL, or for one of Windows' two causes
_FIRST_EXCEPTION = 0xC0000000  # on Windows, a process that crashes has the code of the exception


class ImportJob(NamedTuple):
    """What one child process imports and loads for a package, or the smoke line that it runs."""

    package: str
    first: Sequence[str] = ()  # modules of other packages to import before
    modules: Sequence[str] = ()  # or entry points, as in `flask.cli:main`
    objects: Sequence[tuple[str, str | None]] = ()  # an absolute path, and its name if it is a module
    named: Mapping[str, str] = {}  # the libraries that its code names, by their file names
    libraries: Mapping[str, str] = {}  # those of the whole environment
    code: str | None = None
    folders: Sequence[str] = ()  # where that code finds the user's modules
    # Of modules that nobody named. They may not use the network or change the environment, and those below one that
    # fails are passed over.
    is_survey: bool = False


class ImportOutcome(NamedTuple):
    """The result of one import, one load or the smoke line."""

    package: str
    subject: str  # an absolute path, a module, an entry point, or SMOKE
    error: str | None = None
    is_abi: bool = False  # the loader refused it, or the process died
    want: Want | None = None  # if it was stopped from outside
    outermost: str = ""  # the error that the user would see, where `error` is its cause
    frames: Sequence[str] = ()  # the modules that were running, innermost first; after a crash, their paths
    named: Sequence[str] = ()  # the modules that the exception is about
    used: Sequence[str] = ()  # those from which the innermost has taken anything
    on_the_line: Sequence[str] = ()  # those whose names stand in the last lines of the traceback
    absent: str | None = None  # a module that was not found
    imported: Sequence[str] = ()  # the top-level modules that the process had asked for
    is_about_a_name: bool = False  # a module, an attribute or an argument is not there
    is_plain: bool = False  # it is of a type that another version may cause, unlike Django's ImproperlyConfigured
    mapped: Sequence[str] = ()  # the shared objects in the process, unless it died
    opened: Sequence[str] = ()  # the libraries that ctypes was asked for, found or not
    module: str | None = None  # the name under which an object was imported, if it was
    was_stopped: bool = False  # it tried something that a survey does not allow
    is_inexact: bool = False  # a script failed after some of its statements had been passed over


def trial_variables() -> dict[str, str]:
    """The environment variables that the packages' code gets."""
    return {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}


class Children(NamedTuple):
    """Runs jobs in children of one interpreter. `watch` is called while they run, and ends them if it raises."""

    python: str
    scratch: Path
    variables: Mapping[str, str]
    watch: Callable[[bytes], None] | None = None

    def run(self, seconds: int, job: ImportJob) -> list[ImportOutcome]:
        """Carry out a job, with `seconds` for each load. If a child stops early, another goes on from there."""
        outcomes: list[ImportOutcome] = []
        while True:
            outcomes += self._in_one_child(seconds, job)
            tried = {outcome.subject for outcome in outcomes}
            if job.is_survey:
                failed = tuple(f"{outcome.subject}." for outcome in outcomes if outcome.error)
                modules = [name for name in job.modules if name not in tried and not name.startswith(failed)]
                if len(modules) in (0, len(job.modules)):
                    return outcomes
                job = job._replace(modules=modules)
                continue
            left = [(path, module) for path, module in job.objects if path not in tried]
            if sys.platform == "linux" or len(left) in (0, len(job.objects)):  # with all left, the imports end it
                return outcomes
            # Without `fork`, a child stops after one object, and the next child imports anew.
            job = job._replace(first=(*job.first, *job.modules), modules=(), objects=left)

    def _in_one_child(self, seconds: int, job: ImportJob) -> Iterator[ImportOutcome]:
        python, scratch = self.python, self.scratch
        # Bytecode makes the next import quicker, and uv installs none. A user's environment must stay as it is.
        bytecode = [] if Path(python).is_relative_to(scratch) else ["-X", f"pycache_prefix={scratch / 'bytecode'}"]
        # Except on Windows the child times each step itself, and this limit is for one that hangs in another way.
        steps = len(job.first) + (len(job.modules) or 1) + 2 * len(job.objects) + 1
        if sys.platform == "win32":
            steps = min(len(job.modules) or 1, _STEPS_ON_WINDOWS) + bool(job.objects)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            given, results = Path(folder, "job.json"), Path(folder, "results")
            given.write_text(
                json.dumps(job._asdict() | {"seconds": seconds, "subject": SMOKE, "commands": COMMAND_CLASSES})
            )
            results.touch()
            command = [python, "-I", *bytecode, child_script.__file__, str(given), str(results)]
            code, output = run_child(command, Path(folder), self.variables, seconds * steps, watch=self.watch)
            lines = results.read_text("utf-8", "replace").splitlines()
        return _outcomes(job, lines, _OUT_OF_TIME if code is None else code, output, seconds)


def _outcomes(job: ImportJob, lines: Sequence[str], code: int, output: str, seconds: int) -> Iterator[ImportOutcome]:
    """The outcomes that a child wrote, and one for each step that it began and did not end."""
    imported: dict[str, None] = {}
    stack: list[str] = []
    opened: list[str] = []
    first_subject = next(iter(job.modules), job.package or SMOKE)  # takes the blame for a crash outside any step
    subject: str | None = first_subject

    def died(subject: str, code: int, printed: str) -> ImportOutcome:
        if code == _OUT_OF_TIME:
            return ImportOutcome(job.package, subject, f"it took more than {seconds} s", want="time")
        crash = _crash(code, has_stack=bool(stack))
        name = crash or f"a call of exit({code})"
        said = _last_words(printed)
        error = f"the process was ended by {name}" + (said and f", after: {said}")
        want: Want | None = "memory" if code in _OUT_OF_MEMORY else None
        return ImportOutcome(job.package, subject, error, bool(crash), want, frames=stack, imported=list(imported))

    for line in lines:
        row = _row(line)
        if match := _STACK_LINE.match(line):
            stack.append(with_slashes(match[1]))
        elif "importing" in row:
            imported[row["importing"]] = None
        elif "opening" in row:
            opened.append(row["opening"])
        elif "started" in row:
            subject, stack = row["started"], []
        elif "ended" in row:
            subject, error = None, row.get("error")
            row |= {"opened": opened, "is_abi": bool(child_script.ABI_FAULT.search(error or ""))}
            opened = []
            yield ImportOutcome(job.package, row.pop("ended"), imported=list(imported) if error else (), **row)
        elif "status" in row and subject:
            yield died(subject, row["status"], "")  # the output is that of all the objects together
            subject = None
        elif "done" in row:
            return
    yield died(subject or first_subject, code, output)


def _last_words(printed: str) -> str:
    """The end of a process's output. C++ first names an uncaught exception, whose text may be empty or a long stack."""
    lines = [line for line in map(str.strip, printed.splitlines()) if line not in ("", "what():")]
    starts = [place for place, line in enumerate(lines[:-1]) if line.startswith("terminate called")]
    return " ".join(lines[starts[-1] if starts else -_LAST_LINES :][:_LAST_LINES])


def _crash(code: int, has_stack: bool) -> str | None:
    """What an exit code says has crashed a process. None if it exited normally."""
    if code < 0:
        return f"signal {-code} ({signal.strsignal(-code)})"
    if code >= _FIRST_EXCEPTION:
        return f"exception 0x{code:X}"
    # On Windows that ends in exit(3), and only the stack that was written tells the two apart.
    return "a call of abort()" if sys.platform == "win32" and code == 3 and has_stack else None


def _row(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line)) if line.startswith("{") else {}
    except ValueError:
        return {}
