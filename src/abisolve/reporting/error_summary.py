"""The part of a trial's error that may be stored. The rest is the package's own text, and may hold a secret."""

import re

_KIND = re.compile(
    r"[A-Za-z_][\w.]*(?=: |:?$)|it took more than \d+ s|"
    r"the process was ended by (?:signal \d+ \([\w /-]+\)|exception 0x\w+|a call of (?:abort|exit)\(\d*\))"
)
# As Python, the loaders and the common binding libraries say what is missing.
_DETAIL = re.compile(
    r"cannot import name '\w+'(?: from '[\w.]+')?|No module named '[\w.]+'|name '\w+' is not defined|"
    r"(?:module '[\w.]+'|'[\w.]+' object) has no attribute '\w+'|unexpected keyword argument '\w+'|"
    r"undefined symbol: \w+|Symbol not found: \w+|version `[\w.]+' not found|operator [\w:]+ does not exist|"
    r"[\w+.-]+\.so[\d.]*: cannot open shared object|DLL load failed|binary incompatibility|multiarray failed to import"
)
_SEEN_IN_A_TRIAL = "was seen to fail in a trial: "


def error_summary(error: str) -> str:
    """An error's type, and the name that it misses if it is of a known form."""
    kind, detail = _KIND.match(error), _DETAIL.search(error)
    return (kind[0] if kind else "an error") + (f": {detail[0]}" if detail else "")


def with_summary_only(note: str) -> str:
    """The text of a lock's note, with the error of a trial cut down to its summary. Release 0.1 wrote it whole."""
    start, seen, error = note.partition(_SEEN_IN_A_TRIAL)
    return start + seen + error_summary(error) if seen else note
