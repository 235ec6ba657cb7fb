"""The folders that a package's top-level modules add to the search for DLLs, where string literals name them."""

import re
from typing import NamedTuple

from abisolve.facts.extract.code_hints import ADDS_DLL_FOLDER, strings_in
from abisolve.facts.extract.package_contents import Contents

_FIRST_TO_RUN = re.compile(r"[^/]+\.py|[^/]+/(?:__init__|_distributor_init)\.py")
_WORD = re.compile(r"[\w.+-]{1,100}")


class DllFolders(NamedTuple):
    """The words that may be the last part of such a folder's path, in lower case. delvewheel's is `numpy.libs`."""

    names: frozenset[str] = frozenset()

    def has(self, path: str) -> bool:
        """Whether a file lies in one of the folders."""
        return path.rpartition("/")[0].rpartition("/")[2].lower() in self.names


def extract(contents: Contents) -> DllFolders:
    """Take the strings of the first files to run, if they add a folder."""
    names: set[str] = set()
    for _, data in contents.files.read_files(filter(_FIRST_TO_RUN.fullmatch, contents.python_paths())):
        text = data.decode("utf-8", "replace")
        if ADDS_DLL_FOLDER.search(text):
            parts = (re.split(r"[/\\]", string.rstrip("/\\"))[-1] for string in strings_in(text))
            names.update(part.lower() for part in parts if _WORD.fullmatch(part))
    return DllFolders(frozenset(names))
