"""Find and read the scripts and notebooks that `--code` names."""

import glob
import hashlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from abisolve.files.inputs.local_modules import LocalModules
from abisolve.files.inputs.notebook import parse_notebook, plain_python
from abisolve.model.errors import AbisolveError, InputError, disk_errors
from abisolve.model.facts import MAX_SOURCE_BYTES
from abisolve.model.remarks import Ignored, Remark
from abisolve.model.request import StrPath
from abisolve.model.user_code import UserCode
from abisolve.util.text import decode

MAX_NOTEBOOK_BYTES = 512 << 20  # with its outputs; its code has the limit of a script
_SUFFIXES = (".py", ".pyw", ".ipynb")
_INSTALLED = {"site-packages", "dist-packages", "node_modules", "__pycache__", "__pypackages__"}
_BUILD_OUTPUT = {"build", "_build", "dist"}  # unless it is a package
_AUXILIARY = re.compile(r"(?:^|/)(?:(?:tests?|docs?)/.*|setup|conf|conftest|noxfile|versioneer|test_\w+|\w+_test)\.py$")
_CODING_LINE = re.compile(r"^[ \t\f]*#.*?coding[:=].*")


def read_user_code(paths: Sequence[StrPath], max_bytes: float = math.inf) -> UserCode:
    """The code in some scripts, notebooks and folders.

    A file that is named and cannot be read is an error. One that is only found in a folder gets a notice.
    A folder may have `max_bytes` of code.
    """
    sources: dict[str, bytes] = {}
    named: set[str] = set()
    auxiliary: set[str] = set()
    layout = LocalModules(
        [path if os.path.isdir(path) else os.path.dirname(path) for path in map(os.path.expanduser, paths)]
    )
    notices: list[Remark] = []
    for path in map(os.path.expanduser, paths):
        if os.path.isdir(path):
            found = _read_folder(path, notices, max_bytes)
            auxiliary.update(name for name in found if _AUXILIARY.search(Path(os.path.relpath(name, path)).as_posix()))
        elif os.path.exists(path):
            found = _with_local_imports(_read_file(_shown(path), notices), layout, notices)
            named.update(found)
        else:
            raise InputError(f"there is no file or folder {path!r}", "--code")
        sources |= found
    if not sources:
        raise InputError(f"there is no notebook in Python among {', '.join(map(str, paths))}", "--code")
    sources = dict(sorted(sources.items()))
    shadows, nearby = {name: layout.shadows(name) for name in sources}, layout.nearby(sources)
    files = [(name, hashlib.sha256(source).hexdigest(), sorted(shadows[name])) for name, source in sources.items()]
    digest = hashlib.sha256(ascii([files, *map(sorted, (named, auxiliary, nearby))]).encode()).hexdigest()
    told = tuple(dict.fromkeys(notices))
    return UserCode(sources, digest, told, frozenset(named), frozenset(auxiliary - named), shadows, nearby)


def _with_local_imports(sources: dict[str, bytes], layout: LocalModules, notices: list[Remark]) -> dict[str, bytes]:
    """A script, with the user's modules that it imports at any depth."""
    pending = [(name, name) for name in sources]
    for name, script in pending:
        for path in map(_shown, layout.imported_by(name, sources[name], script)):
            if path not in sources:
                try:
                    sources |= _read_file(path, notices)
                    pending.append((path, script))
                except AbisolveError as error:
                    notices.append(Ignored.UNREAD_CODE(why=str(error)))
    return sources


def _shown(path: str) -> str:
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # it is on another drive
        return Path(path).as_posix()


def _read_folder(folder: str, notices: list[Remark], max_bytes: float) -> dict[str, bytes]:
    sources: dict[str, bytes] = {}
    errors: list[object] = []
    for name in map(_shown, _files_in(folder, errors)):
        try:
            sources |= _read_file(name, notices)
        except AbisolveError as error:
            errors.append(error)
        if (max_bytes := max_bytes - len(sources.get(name, b""))) < 0:
            raise InputError(f"{folder} has too much code")
    if not sources:
        cause = f": {errors[0]}" if errors else " in *.py or *.ipynb files, outside environments and hidden folders"
        raise InputError(f"{folder} has no Python code{cause}", "--code")
    notices += (Ignored.UNREAD_CODE(why=str(error)) for error in errors)
    return sources


def _files_in(top: str, errors: list[object]) -> Iterator[str]:
    """The scripts and notebooks below a folder, in a fixed order. Links to folders are not followed."""

    def tell(error: OSError) -> None:
        errors.append(f"cannot read {_shown(error.filename)}: {error.strerror}")

    for folder, subfolders, names in os.walk(top, onerror=tell):
        subfolders[:] = sorted(name for name in subfolders if _is_searched(Path(folder, name)))
        wanted = (name for name in sorted(names) if name.lower().endswith(_SUFFIXES) and not name.startswith("."))
        yield from (os.path.join(folder, name) for name in wanted)


def _is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _INSTALLED or folder.suffix in (".egg", ".egg-info"):
        return False
    if folder.name in _BUILD_OUTPUT:
        return os.path.exists(folder / "__init__.py")
    is_environment = any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return not (is_environment or glob.glob("*.dist-info", root_dir=folder))  # as `pip install --target` leaves


def _read_file(name: str, notices: list[Remark]) -> dict[str, bytes]:
    """A file's source, by its name. There is none for a notebook in another language."""
    suffix = Path(name).suffix.lower()
    data = _read_bytes(name, MAX_NOTEBOOK_BYTES if suffix == ".ipynb" else MAX_SOURCE_BYTES)
    if suffix == ".ipynb":
        return _notebook_source(name, decode(data), notices)
    if suffix not in _SUFFIXES and not re.match(rb"#!.*(python|uv run)", data):
        raise InputError(f"{name} is neither a Python script nor a notebook", "--code")
    return {name: _script_source(data)}


def _read_bytes(name: str, limit: int) -> bytes:
    if not os.path.isfile(name):  # a pipe could not be read again, when the lock is checked
        raise InputError(f"{name} is not a regular file")
    with disk_errors(f"cannot read {name}"):
        if os.path.getsize(name) > limit:
            raise InputError(f"{name} is larger than the limit of {limit >> 20} MiB")
        return Path(name).read_bytes()


def _script_source(data: bytes) -> bytes:
    try:
        text = decode_source(b"\n".join(data.splitlines()) + b"\n")
    except (SyntaxError, ValueError, LookupError):  # Python would refuse it, and its imports are still plain to see
        text = re.sub(r"\r\n?", "\n", decode(data))
    lines = text.split("\n", 2)
    lines[:2] = (_CODING_LINE.sub("#", line) for line in lines[:2])
    return "\n".join(lines).encode(errors="replace")


def _notebook_source(name: str, text: str, notices: list[Remark]) -> dict[str, bytes]:
    language, cells = parse_notebook(text, name)
    if "python" not in language.lower():
        notices.append(Ignored.UNREAD_CODE(why=f"{name} is in {language!r}"))
        return {}
    if sum(map(len, cells.values())) > MAX_SOURCE_BYTES:
        raise InputError(f"the code in {name} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB")
    parts = []
    for number, cell in cells.items():
        if (python := plain_python(cell)) is None:  # it cannot run, and would swallow the cells after it
            notices.append(Ignored.UNREAD_CODE(why=f"{name}, cell {number} leaves a bracket or a string open"))
        else:
            parts.append(f"# cell {number}\n{python}\n")
    return {name: "".join(parts).encode(errors="replace")}
