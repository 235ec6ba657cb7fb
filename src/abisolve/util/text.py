"""Read text, TOML and JSON files in any encoding that people save them in, with errors that name the place."""

import contextlib
import errno
import json
import locale
import os
import re
import sys
from typing import Any

from abisolve.model.errors import AccessError, InputError
from abisolve.model.request import StrPath

MAX_TEXT_BYTES = 64 << 20


def read_text(path: StrPath) -> str:
    """A text file's contents. `-` is standard input."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as stream:
            data = stream.read(MAX_TEXT_BYTES + 1)
    except ValueError as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from error
    except OSError as error:
        if os.path.isdir(path):  # Windows only says that access is denied
            raise InputError(f"cannot read {path}: {os.strerror(errno.EISDIR)}") from error
        # Windows calls a name with `?` or `*` in it an invalid argument.
        kind = InputError if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL) else AccessError
        raise kind(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    return decode(data)


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte order mark. A stray byte becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


def decode_local(data: bytes) -> str:
    """Text that a program of this machine wrote: UTF-8, or else in the locale's encoding, as Python's is on Windows."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode(locale.getencoding(), "replace")


def read_toml(path: StrPath) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, name: object) -> dict[str, Any]:
    """The contents of a TOML text. Errors give its name and the line."""
    import tomli  # imported late: a warm run needs none, and this module must load when a dependency is broken

    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise InputError(error.msg, f"{name}:{error.lineno}") from error
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply") from error


def parse_json(text: str, name: object, what: str) -> Any:
    """The contents of a JSON text. Errors say that it is not `what`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not {what}: {error}") from error


def check_format(document: Any, newest: int, name: object, what: str) -> None:
    """Raise InputError unless a document has a `format` number that this release can read."""
    number = document.get("format") if isinstance(document, dict) else None
    if not isinstance(number, int) or number < 1:
        raise InputError(f"{name} is not {what}: it has no format number")
    if number > newest:
        raise InputError(f"{name} has format {number}, and this abisolve reads up to {newest}: upgrade abisolve")


def line_of(text: str, part: str, name: object) -> str:
    """Find a key or a string in a file's text, as `name:line`. TOML parsers do not keep positions."""
    quoted = re.escape(part.strip())
    match = re.search(rf"""(?m)^[^#\n]*["']\s*{quoted}\s*["']|^[\s\[-]*{quoted}(?![\w-])""", text)
    at = match.end() if match else text.find(part.partition(";")[0].strip())
    return f"{name}:{text.count(chr(10), 0, at) + 1}" if at >= 0 else str(name)
