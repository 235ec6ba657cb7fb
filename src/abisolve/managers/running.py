"""Run a manager's program."""

import logging
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from abisolve.model.errors import AbisolveError, AccessError, InputError, NoSolutionError
from abisolve.model.urls import without_credentials
from abisolve.targets.active_environment import holds_a_tool
from abisolve.util.processes import kill_group

_LINES_SHOWN = 25
_SECRETS = re.compile(r"(?<=/t/)[^/\s]+(?=/)|(?<=://)([^\s?]+\?)\S+")  # a conda token, and a signed query
# No manager has an exit code for a failure of the network, so that can be told from its words alone.
_NETWORK = re.compile(
    r"(?i)error sending request|failed to (fetch|download|connect)|connection (refused|reset|error)|connecterror"
    r"|all attempts to connect|timed out|network (connectivity|was|is) (is )?disabled|name resolution"
)
_log = logging.getLogger(__name__)


class Attempt(NamedTuple):
    """One way to run a manager: the options and variables that are added to its command."""

    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = {}


class Finished(NamedTuple):
    """A command that has run."""

    words: Sequence[str]
    code: int
    output: str  # without credentials

    @property
    def error(self) -> AbisolveError:
        """Its failure as an error, with the end of what it said."""
        lines = [line.rstrip() for line in self.output.splitlines() if line.strip()][-_LINES_SHOWN:]
        message = "\n  ".join([f"`{shlex.join(self.words)}` failed with exit code {self.code}:", *lines])
        if _NETWORK.search(self.output):
            return AccessError(message)
        return InputError(message) if self.code == InputError.exit_code else NoSolutionError(message)


def run(program: str, words: Sequence[str], folder: Path, variables: Mapping[str, str]) -> Finished:
    """Run the program at a path, as the command `words`. If this is interrupted, nothing of it goes on writing."""
    _log.info("running %s", shlex.join(words))
    inherited = {**os.environ, "NO_COLOR": "1"}
    # The manager must not take the environment that pre-commit made for abisolve to be the project's.
    if (active := inherited.get("VIRTUAL_ENV")) and holds_a_tool(Path(active)):
        del inherited["VIRTUAL_ENV"]
    process = subprocess.Popen(
        [program, *words[1:]],
        cwd=folder,
        env={**inherited, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # so that a launcher's children can be stopped with it
    )
    with process:
        try:
            output = process.communicate()[0].decode(errors="replace")
        except BaseException:
            kill_group(process)
            raise
    output = _SECRETS.sub(r"\1***", without_credentials(output))
    _log.debug("%s", output.rstrip())
    return Finished(words, process.returncode, output)
