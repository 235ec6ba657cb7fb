"""Read text as people save it, and write it so that nothing is ever half written."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import re
import stat
import sys
from pathlib import Path
from typing import Any

from abisolve.errors import AccessError, InputError
from abisolve.request import StrPath

MAX_TEXT_BYTES = 64 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: StrPath) -> str:
    """`-` is standard input."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as stream:
            data = stream.read(MAX_TEXT_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from error
    except OSError as error:
        raise AccessError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    return decode(data, str(path))


def decode(data: bytes, name: str) -> str:
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data.startswith(b"\0") else "utf-16-le"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise InputError(f"{name} is not valid {encoding} text") from error
    # In practice these bytes are in a comment, saved by an older Windows editor.
    return data.decode("cp1252", "replace")


def read_toml(path: StrPath) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:
        raise InputError(error.msg, f"{path}:{error.lineno}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error


def read_json(path: StrPath, what: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not {what}: {error}") from error


def check_format(document: Any, newest: int, name: object, what: str) -> None:
    number = document.get("format") if isinstance(document, dict) else None
    if not isinstance(number, int) or number < 1:
        raise InputError(f"{name} is not {what}: it has no format number")
    if number > newest:
        raise InputError(f"{name} has format {number}, and this abisolve reads up to {newest}: upgrade abisolve")


def write_atomically(path: Path, data: bytes) -> None:
    target = Path(os.path.realpath(path))  # through a symlink, and not over it
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        mode = path.stat().st_mode if path.exists() else None
        if mode is not None and not stat.S_ISREG(mode):
            path.write_bytes(data)  # /dev/null or a pipe, which must not be replaced
            return
        try:
            with open(scratch, "xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if mode is not None:
                os.chmod(scratch, stat.S_IMODE(mode))
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise AccessError(f"cannot write {path}: {error.strerror}") from error


def line_of(text: str, part: str, name: object) -> str:
    """The place of a key or a string in a file whose parser does not keep positions."""
    quoted = re.escape(part.strip())
    match = re.search(rf"""(?m)^[^#\n]*["']\s*{quoted}\s*["']|^[\s\[-]*{quoted}(?![\w-])""", text)
    at = match.end() if match else text.find(part.partition(";")[0].strip())
    return f"{name}:{text.count(chr(10), 0, at) + 1}" if at >= 0 else str(name)
