"""The frames of a traceback and the Python names that it misses, as Python, IPython, pytest or rich has printed it.

No pattern is tied to the start of a line, since a log may put a time or the name of a job there.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

_LONGEST_TEXT = 1 << 18  # of a longer log only the end is read
_LONGEST_LINE = 2000
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|␛|\^\[)\[[\d;?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
# rich wraps a long path inside its box. Lines of source are indented there, or have a mark.
_BOXED = re.compile(r"│ ([^\s❱╭│╰][^│]*?) *│\s*$")
_FRAME = re.compile(
    r'File "(?P<a>[^"\n]+)", line \d+(?:,? in (?P<a_in>init [\w.]+|\S+))?'  # Python
    r"|(?:File|│) (?P<b>[^\n\"│<]{1,400}?\.pyx?):\d+(?:,? ?in ?(?P<b_in>init [\w.]+|[\w.<>]+))?"  # IPython and rich
    r"|(?P<c>Cell In ?\[\d*\]|Input In \[\d*\]|<ipython-input-[\w-]+>|(?<=│ )<(?:string|stdin)>|(?<=│ )in <module>)"
    # pytest, and IPython before 8
    r"|(?<![^\s])(?P<d>[^\s\"(]+\.pyx?)(?::\d+:(?! \w*Warning)(?: in (?P<d_in>\S+))?| in (?P<e_in>init [\w.]+|[\w<>]+))"
)
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_HEADING = re.compile(r"Traceback \(most recent call last\)|Fatal Python error|(?<!_)___++ [^\n]{1,200}? ___")
_IN_SITE = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
_SITE = re.compile(r"""(?<![^\s"'(])[^\s"'(]+?/(?:site|dist)-packages(?=/)""")
_STANDARD = re.compile(r"<frozen |.*/(?:lib(?:64)?/(?:python|pypy)3[.\d]*t?|Lib)/")

_NAME, _DOTTED = r"[A-Za-z_]\w*", r"[A-Za-z_]\w*(?:\.\w+)*"
_Kind = Literal["name", "attribute", "member", "parameter", "call", "project"]
_LACKS: Sequence[tuple[_Kind, str]] = (
    ("name", rf"cannot import name '(?P<name>{_NAME})' from (?:partially initialized module )?'(?P<of>{_DOTTED})'"),
    ("name", rf"No module named '(?P<of>{_DOTTED})'"),
    ("attribute", rf"[Mm]odule '?(?P<of>{_DOTTED})'? (?:from '[^']*' )?has no attribute '?(?P<name>{_NAME})"),
    ("member", rf"(?<!odule )'(?P<of>{_DOTTED})' (?:object )?has no attribute '(?P<name>{_NAME})'"),
    ("parameter", rf"(?<![\w.])(?P<of>{_DOTTED})\(\) got an unexpected keyword argument '(?P<name>{_NAME})'"),
    ("call", rf"(?<![\w.])(?P<of>{_DOTTED})\(\) (?:takes|missing|got multiple) "),
)
_ERROR = re.compile(r"\b\w*(?:Error|Exception): (.{0,200})")
_IMPORT_ERROR = re.compile(r"(?:Import|NotFound|Dependency\w*)Error: (.{0,400})")
_QUOTED = re.compile(rf"[`'\"]({_DOTTED})[`'\"]|\b({_NAME}(?:\.\w+)+)")
_MAX_GUESSES = 2


class Frame(NamedTuple):
    """One call in a traceback."""

    path: str  # with forward slashes
    function: str  # `<module>` while a module is imported or a script is run

    @property
    def site(self) -> str | None:
        """The site-packages folder that its file lies in."""
        return match[1] if (match := _IN_SITE.fullmatch(self.path)) else None

    @property
    def in_site(self) -> str | None:
        """Its path from that folder."""
        return match[2] if (match := _IN_SITE.fullmatch(self.path)) else None

    @property
    def may_be_hook(self) -> bool:
        """Whether it may be a module's `__getattr__`. pytest does not always name the function."""
        return self.function in ("__getattr__", "getattr") or (not self.function and self.path.endswith("/__init__.py"))

    @property
    def is_foreign(self) -> bool:
        """Whether it is a package's, the standard library's or Cython's, and so not the user's own."""
        return bool(self.site or _STANDARD.match(self.path)) or self.path.endswith((".pyx", ".pxd", ".pxi"))


class Lack(NamedTuple):
    """Something of Python's that an error says is not there."""

    kind: _Kind
    of: str  # a module, a class or a function; or a message, which may name a project to install
    name: str  # empty if the module itself is absent
    frames: Sequence[Frame]  # those that lead to the error, the outermost first
    is_guess: bool = False  # a package has worded the error itself, and this is one of the names in it

    @property
    def module(self) -> str:
        """The module that it is missing from, if the error says so. It does for a compiled class: `numpy.ndarray`."""
        return {"name": self.of, "attribute": self.of, "member": self.of.rpartition(".")[0]}.get(self.kind, "")

    @property
    def dotted(self) -> str:
        return f"{self.of}.{self.name}".rstrip(".")


class Traceback(NamedTuple):
    """The last traceback in a text, with those that it is chained to."""

    frames: Sequence[Frame]  # the outermost first
    lacks: Sequence[Lack]  # those of the last error first


def plain_text(text: str) -> str:
    """A text without its colours, and with each path that rich has wrapped on one line."""
    lines: list[str] = []
    was_boxed = False
    for line in _COLOUR.sub("", text[-_LONGEST_TEXT:].replace("\0", "")).splitlines():
        boxed = _BOXED.search(line := line[:_LONGEST_LINE])
        if boxed and was_boxed and len(lines[-1]) < _LONGEST_LINE:
            lines[-1] += boxed[1]
        else:
            lines.append(f"│ {boxed[1]}" if boxed else line)
        was_boxed = bool(boxed)
    return "\n".join(lines)


def sites_in(text: str) -> list[str]:
    """The site-packages folders in a `plain_text`: those of its frames, the innermost first, and then any others."""
    of_frames = (frame.site for frame in reversed(read_traceback(text).frames))
    others = (match[0] for match in _SITE.finditer(_slashed(text)))
    return list(dict.fromkeys(filter(None, (*of_frames, *others))))


def read_traceback(text: str) -> Traceback:
    """The traceback in a `plain_text`."""
    frames: list[Frame] = []
    lacks: list[Lack] = []
    for block in _chain(text):
        found = list(_frames(block))
        frames = [*frames, *(found[::-1] if "most recent call first" in block else found)]
        lacks += _lacks(block, frames)
    return Traceback(frames, lacks)


def _chain(text: str) -> Iterator[str]:
    """The text of the last error, and then of each that led to it."""
    for part in reversed(_CHAINED.split(text)):
        before, *blocks = _HEADING.split(part)
        yield blocks[-1] if blocks else before
        if len(blocks) > 1:
            return  # what comes before is another traceback's


def _frames(block: str) -> Iterator[Frame]:
    for match in _FRAME.finditer(block):
        path = match["a"] or match["b"] or match["d"] or "<cell>"
        function = match["a_in"] or match["b_in"] or match["d_in"] or match["e_in"]
        # Where no function is named, it is a syntax error or IPython's top level. pytest may just leave it out.
        yield Frame(_slashed(path), function or ("" if match["d"] else "<module>"))


def _slashed(text: str) -> str:
    """A text with one forward slash for each separator. To look at a path with two, Windows would contact a host."""
    return re.sub(r"[\\/]+", "/", text)


def _lacks(block: str, frames: Sequence[Frame]) -> list[Lack]:
    text = " ".join(block.split())
    found = [(match, kind) for kind, pattern in _LACKS for match in re.finditer(pattern, text)]
    if not found:
        return list(_guesses(text, frames))
    match, kind = max(found, key=lambda pair: pair[0].end())
    return [Lack(kind, match["of"], match.groupdict().get("name", ""), frames)]


def _guesses(text: str, frames: Sequence[Frame]) -> Iterator[Lack]:
    """What a package may ask for in its own words: "`np.NaN` was removed", or "Install lxml_html_clean"."""
    hooks = [frame.in_site for frame in frames[-3:] if frame.may_be_hook and frame.in_site]
    if hooks and (messages := _ERROR.findall(text)):
        module = hooks[0].removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for quoted, dotted in _QUOTED.findall(messages[-1])[:_MAX_GUESSES]:
            written, _, name = (quoted or dotted).rpartition(".")
            is_in_full = written.partition(".")[0] == module.partition(".")[0]
            if re.fullmatch(_DOTTED, of := written if is_in_full else module):
                yield Lack("name", of, name, frames, is_guess=True)
    if messages := _IMPORT_ERROR.findall(text):
        yield Lack("project", messages[-1], "", frames, is_guess=True)
