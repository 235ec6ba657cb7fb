"""The child processes of one build: their progress, their log, and the error when one fails."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from abisolve.environment.building.causes import Cause, cause_in
from abisolve.model.accelerators import Build
from abisolve.model.errors import disk_errors
from abisolve.model.urls import without_credentials
from abisolve.util.processes import run_child
from abisolve.util.text import decode_local

_log = logging.getLogger("abisolve.build")  # progress at INFO, and the build's output at DEBUG
_PAUSES = (10, 60)  # the least and the most seconds between two lines of progress
_KILLED = -9
_COUNT = re.compile(r"\s*(\[\d+/\d+\]|\[ *\d+%\])")  # ninja's and make's
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_SECRET_NAME = re.compile(r"(?i)token|secret|passw|credential|key$|^GIT_CONFIG_VALUE")
_SHORTEST_SECRET = 6  # to mask a shorter text would garble the log
_HINTS = {
    "module": (
        "its build imports {} without declaring it, so it cannot be built in isolation. Supply wheels instead: "
        "`--find-links PAGE_OR_FOLDER` lets abisolve choose the one that links, and `name @ URL` names one"
    ),
    "cuda": "take a build of the framework for CUDA {} (see --torch-backend), or name another toolkit in CUDA_HOME",
    "header": "install the development package that has {}, or name its folder in CPATH",
    "memory": "it was killed, most likely for lack of memory; MAX_JOBS=1 makes most builds compile one file at a time",
}


class BuildError(Exception):
    """A build failed, or would. `output` is what `program` said, without credentials.

    `kind`, `lines` and `subject` are those of its `Cause`. `cuda` is a build of the framework that would mend it.
    """

    def __init__(self, program: str, output: str, cause: Cause | None = None, hint: str = "") -> None:
        super().__init__(program)
        self.program, self.output = program, without_credentials(output)
        told = Cause("other", self.output.splitlines()) if program == "abisolve" else None
        self.kind, self.lines, self.subject = cause or told or cause_in(self.output)
        self.cuda = Build("cuda", int(self.subject)) if self.kind == "cuda" and self.subject else None
        self.hint = hint or _HINTS.get(self.kind, "").format(self.subject)
        self.log: Path | None = None

    def message(self, title: str, purpose: str = "") -> str:
        """The text for the user, such as `cannot build demo 1.0: ...`."""
        if self.program == "abisolve":
            said = [f"cannot build {title}{purpose}: " + "\n  ".join(self.lines)]
        else:
            said = [f"cannot build {title}{purpose}; {self.program} says:", *(f"  {line}" for line in self.lines)]
        said += [f"the full log: {self.log}"] if self.log else []
        return "\n".join([*said, f"hint: {self.hint}"] if self.hint else said)


class Steps:
    """Runs commands with their temporary files in `scratch`. Each keeps the `inherited` file descriptors open."""

    def __init__(self, scratch: Path, inherited: Sequence[int], title: str = "") -> None:
        self.scratch, self._inherited, self._title = scratch, inherited, title
        self._lines: list[str] = []  # of all the commands, without credentials
        self._count = ""
        self._started, self._next_report = time.monotonic(), float(_PAUSES[0])

    @contextmanager
    def logged(self, folder: Path) -> Iterator[None]:
        """Say that a build starts. If it fails, keep all that it printed in a file in this folder."""
        _log.info("building %s; this runs its code", self._title)
        try:
            yield
        except BuildError as error:
            data = "".join(f"{line}\n" for line in self._lines).encode(errors="replace")
            name = re.sub(r"[^\w.]+", "-", self._title)[-60:].strip("-.")
            path = folder.absolute() / f"{name}-{hashlib.sha256(data).hexdigest()[:8]}.log"
            if error.program != "abisolve":
                with suppress(OSError):  # the failure of the build matters more
                    folder.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
                    error.log = path
            raise

    def run(self, program: str, command: Sequence[str], variables: Mapping[str, str], cwd: Path = Path()) -> str:
        """Run a command, and return the end of its output. Raise BuildError if it fails."""
        # Windows would use the code page, which lacks letters. With a buffer, errors would come before their causes.
        variables = {**variables, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
        secrets, self._count = _secrets(variables), ""
        self._lines.append(f"--- {program}")
        first = len(self._lines)

        def watch(data: bytes) -> None:
            for line in _COLOUR.sub("", decode_local(data)).splitlines():
                self._add(line, secrets)
            self._report()

        with disk_errors(f"cannot run {program}"):
            code, end = run_child(command, self.scratch, variables, inherited=self._inherited, cwd=cwd, watch=watch)
        if not code:
            return end
        output = "\n".join(self._lines[first:])
        cause = cause_in(re.sub(re.escape(str(self.scratch)) + r"[/\\](?:source[/\\])?", "", output))
        if code < 0 or not cause.lines:
            ending = f"it was ended by signal {-code}" if code < 0 else f"nothing, and its exit code is {code}"
            cause = Cause("memory" if code == _KILLED else "other", [*cause.lines[-2:], ending])
        elif program != "the build backend" and cause.kind not in ("network", "memory"):
            cause = Cause("requirements" if "install" in command else "other", cause.lines)
        raise BuildError(program, output, cause)

    def _add(self, line: str, secrets: Sequence[str]) -> None:
        line = without_credentials(line)
        for secret in secrets:
            line = line.replace(secret, "****")
        self._lines.append(line)
        _log.debug("  %s", line)
        if count := _COUNT.match(line):
            self._count = f"{count[1]}, "

    def _report(self) -> None:
        """Say how far the build is, ever less often."""
        seconds = time.monotonic() - self._started
        if self._title and seconds >= self._next_report:
            self._next_report = seconds + min(max(seconds / 2, _PAUSES[0]), _PAUSES[1])
            _log.info("building %s: %s%d:%02d so far", self._title, self._count, *divmod(seconds, 60))


def _secrets(variables: Mapping[str, str]) -> list[str]:
    """The tokens and passwords in some variables, the longest first. Builds often print their environment."""
    found = {value for name, value in variables.items() if _SECRET_NAME.search(name)}
    for password in re.findall(r"://(?:[^/\s:@]*:)?([^/\s]+)@", " ".join(variables.values())):
        found |= {password, unquote(password)}
    parts = (part for secret in found for part in secret.splitlines() if len(part) >= _SHORTEST_SECRET)
    return sorted(parts, key=len, reverse=True)
