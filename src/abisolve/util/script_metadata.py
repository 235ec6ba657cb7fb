"""The TOML in a script's `# /// script` comment (PEP 723), read like a pyproject.toml."""

import re
from pathlib import Path
from typing import Any

from abisolve.model.errors import InputError
from abisolve.util.text import parse_toml, read_text, read_toml

_SCRIPT_BLOCK = re.compile(r"(?m)^# /// script\r?\n((?:#(?: .*|\r?)\n)*)# ///\r?$")


def is_script(path: Path) -> bool:
    """Whether a file is named as a script that may state its requirements in a comment (PEP 723)."""
    return path.suffix.lower() in (".py", ".pyw") and path.name != "setup.py"


def script_block(text: str, name: object) -> tuple[str, list[str], str]:
    """A script in three parts: up to the lines of TOML in its comment, those lines, and the rest."""
    blocks = list(_SCRIPT_BLOCK.finditer(text))
    if len(blocks) != 1:
        raise InputError(f"{name} must state its requirements in one `# /// script` comment, and has {len(blocks)}")
    return text[: blocks[0].start(1)], re.findall(r"[^\n]*\n", blocks[0][1]), text[blocks[0].end(1) :]


def uncommented(line: str) -> str:
    """A line of a script's comment as a line of TOML."""
    return line.removeprefix("#").removeprefix(" ")


def read_manifest(path: Path) -> dict[str, Any]:
    """The contents of a pyproject.toml, or a script's comment in that shape. Any other file has none."""
    if not is_script(path):
        return read_toml(path) if path.suffix.lower() == ".toml" else {}
    before, lines, _ = script_block(read_text(path), path)
    table = parse_toml("\n" * before.count("\n") + "".join(map(uncommented, lines)), path)
    return {"tool": table.pop("tool", {}), "project": {"dependencies": []} | table}
