"""Which sdists, folders and git repositories are pure Python. The answer for a file or a commit is cached."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from abisolve.index.credentials import git_login
from abisolve.model.errors import AbisolveError
from abisolve.model.urls import local_path, split_repository
from abisolve.packages.archive import Archive
from abisolve.packages.session import Session

_ROW, _COMPILER_ROW = "is pure", "needs a compiler"
_GIT_COMMIT = re.compile(r"git\+((?:https?|ssh|git|file)://[^#]+)@([0-9a-f]{40,64})(?:#.*)?")


def is_pure_sdist(archive: Archive) -> bool:
    """Whether an sdist is known to be pure Python. One that cannot be had is not."""
    return _answer(archive, _ROW) is True


def needs_compiler(archive: Archive) -> bool:
    """Whether an sdist is of no use unless its native code compiles. One that cannot be had counts as such."""
    return _answer(archive, _COMPILER_ROW) is not False


def _answer(archive: Archive, row: str) -> bool | None:
    with suppress(AbisolveError):
        if archive.load(row) is None:
            from abisolve.formats.archives import pure_python  # keeps tarfile, zipfile and tomli out of a warm run

            ask = pure_python.is_pure_sdist if row == _ROW else pure_python.needs_compiler
            archive.save({row: bytes([archive.read_whole(lambda source: ask(source, archive.file.filename))])})
        return archive.load(row) == b"\1"
    return None


def is_pure_tree(session: Session, url: str, secret_url: str) -> bool:
    """Whether a folder or a commit is known to be pure Python. `secret_url` has the login, if there is one."""
    # These imports keep tempfile, tarfile, zipfile and tomli out of a warm run.
    import tempfile

    from abisolve.formats.archives.pure_python import is_pure_folder

    subdirectory = "".join(re.findall(r"[#&]subdirectory=([^&]*)", url))
    with suppress(OSError, subprocess.CalledProcessError):
        if not (commit := _GIT_COMMIT.fullmatch(url)):
            folder = local_path(url)
            return folder is not None and is_pure_folder(folder / subdirectory)
        key = f"commit:{commit[2]}/{subdirectory}"
        if session.database.get(key, _ROW) is None and not session.http.settings.offline:
            with tempfile.TemporaryDirectory() as scratch:
                _check_out(secret_url, commit[2], Path(scratch))
                session.database.put(key, [(_ROW, bytes([is_pure_folder(Path(scratch, subdirectory))]))])
        return session.database.get(key, _ROW) == b"\1"
    return False


def _check_out(secret_url: str, commit: str, folder: Path) -> None:
    url, login = git_login(secret_url)
    # A git hook that runs abisolve has variables which name the user's repository.
    variables = {name: value for name, value in os.environ.items() if not re.match("GIT_(DIR|INDEX|WORK|OBJ)", name)}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", **login}
    git = ["git", "-C", str(folder), "-c", "core.symlinks=false", "-c", f"core.hooksPath={os.devnull}"]
    for words in (["init"], ["fetch", "--depth=1", "--", split_repository(url)[1], commit], ["checkout", "FETCH_HEAD"]):
        subprocess.run([*git, *words], check=True, capture_output=True, input=b"", env=variables)
