"""Commands as the user's shell takes them."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\~-]+")


def command_line(words: Iterable[str]) -> str:
    """Words as a line to paste into a shell: a POSIX one, or on Windows cmd."""
    return " ".join(map(_quoted_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    """A word in double quotes, if it needs any. cmd knows no others, and PowerShell takes them too."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # A backslash is special only before a quote.
    return '"' + re.sub(r'(\\*)("|$)', lambda match: match[1] * 2 + match[2] * 2, word) + '"'
