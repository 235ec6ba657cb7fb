"""The child processes of one build."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from abisolve.model.errors import disk_errors
from abisolve.model.urls import without_credentials
from abisolve.util.processes import run_child


class BuildError(Exception):
    """A step of a build failed. `output` is the end of what `program` said, without credentials."""

    def __init__(self, program: str, output: str) -> None:
        super().__init__(program)
        self.program = program
        self.output = without_credentials(output)


class Steps(NamedTuple):
    """Runs commands with their temporary files in `scratch`. Each keeps the `inherited` file descriptors open."""

    scratch: Path
    inherited: Sequence[int]

    def run(self, program: str, command: Sequence[str], variables: Mapping[str, str], cwd: Path = Path()) -> str:
        """Run a command, and return the end of its output. Raise BuildError if it fails."""
        variables = {**variables, "PYTHONIOENCODING": "utf-8"}  # Windows would use the code page, which lacks letters
        with disk_errors(f"cannot run {program}"):
            code, output = run_child(command, self.scratch, variables, inherited=self.inherited, cwd=cwd)
        if code:
            raise BuildError(program, output)
        return output
