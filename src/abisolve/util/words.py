"""Lists, plurals, escapes and shell commands for messages."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence

_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\~-]+")


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    """Words as a list in a sentence: `a, b and c`."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)


def some(items: Sequence[str], shown: int = 8) -> str:
    """The first few items, and a count of the rest: `a, b and 3 more`."""
    return ", ".join(items[:shown]) + (f" and {len(items) - shown} more" if len(items) > shown else "")


def version_range(versions: Sequence[str]) -> str:
    """Versions in their order: `2.3.0 and 2.3.1`, or for many `2.4.0 to 2.9.1 (11 versions)`."""
    return listed(versions) if len(versions) <= 3 else f"{versions[0]} to {versions[-1]} ({len(versions)} versions)"


def counted(number: int, noun: str) -> str:
    """A number with its noun: `1 file`, `2 files`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def printable(line: str) -> str:
    """One line, with whatever could break it or steer a terminal written as an escape."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


def command_line(words: Iterable[str]) -> str:
    """Words as a line to paste into a shell: a POSIX one, or on Windows cmd."""
    return " ".join(map(_quoted_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    """A word in double quotes, if it needs any. cmd knows no others, and PowerShell takes them too."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # A backslash is special only before a quote.
    return '"' + re.sub(r'(\\*)("|$)', lambda match: match[1] * 2 + match[2] * 2, word) + '"'
