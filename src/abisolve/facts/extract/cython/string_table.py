"""The string table of a module from Cython 3.2 or later.

The strings lie end to end in one stream, which may be compressed. Among them are lists of the C functions to import or
export: the signatures, then as many names, with null bytes between. Only the code knows where each string ends, so a
list's first signature may have other text before it, and its last name other text after it.
"""

import bz2
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import accumulate, islice, takewhile

from abisolve.facts.extract.cython.detection import Startup
from abisolve.util.deflate import zlib

RUNS_ON = "..."  # marks a name whose end is unknown: the real name is some prefix of the text before it
_IN_EVERY_TABLE = b"__main__"
_MAX_STREAMS = 16
_MAX_LISTS = 4096
_MAX_LIST_BYTES = 1 << 20
_DOUBTFUL_NAMES = 4
# That of a fused function goes on with its types, as in `dotv[float,double]`.
NAME = re.compile(r"[A-Za-z_]\w*+(?:\[[ -~]*\])?", re.ASCII)
_SIGNATURE = re.compile(r"(?=[^(]+\()[A-Za-z_][^\0-\x1f]*[)\]]")
_FIRST_NAME = re.compile(r"[)\]]\0++(?=[^\0-@])")

_MAX_STREAM_BYTES = 4 << 20


def read_table(startup: Startup) -> str | None:
    """A module's string table, with a character for each byte and perhaps more text after it. None if not found."""
    return next((text.decode("latin-1") for text in _streams(startup) if _IN_EVERY_TABLE in text), None)


def _streams(startup: Startup) -> Iterator[bytes]:
    mapped, code = startup.code.mapped, startup.code
    addresses = sorted({address for function in startup.nearby for _, address in code.addresses_in(function)})
    heads = {address: head for address in addresses if (head := mapped.read(address, 3))}
    compressed = (address for address, head in heads.items() if head.startswith((b"\x78\xda", b"BZh")))
    for address in islice(compressed, _MAX_STREAMS):
        state = bz2.BZ2Decompressor() if heads[address] == b"BZh" else zlib.decompressobj()
        with suppress(zlib.error, OSError):
            text = state.decompress(mapped.read(address, _MAX_STREAM_BYTES), _MAX_STREAM_BYTES)
            if state.eof:
                yield text
    for address in addresses:
        if _IN_EVERY_TABLE in (start := mapped.string(address, 1 << 16) or "").encode() and "__name__" in start:
            yield mapped.read(address, _MAX_STREAM_BYTES)
    # An LZSS stream starts with a byte of flags, and its first three items cannot refer to earlier text.
    packed = (address for address, head in heads.items() if head[0] & 7 == 7)
    sizes = {size for function in startup.nearby for size in code.sizes_in(function)}
    texts = (_decompress_lzss(mapped.read(address, 1 << 20), sizes) for address in islice(packed, 1024))
    yield max(islice((text for text in texts if _IN_EVERY_TABLE in text), _MAX_STREAMS), key=len, default=b"")


def lists_at(table: str, names_at: int) -> Iterator[list[tuple[str, str]]]:
    """The names and signatures in each list that could have its first name at this offset from its start."""
    matches = list(islice(_FIRST_NAME.finditer(table), _MAX_LISTS))
    for match in matches if len(matches) < _MAX_LISTS and 0 < names_at < _MAX_LIST_BYTES else ():
        start, end = match.end() - names_at, match.end()
        if start < 0 or not NAME.match(table, start):
            continue
        signatures = table[start : end - 1].split("\0")
        names = table[end : end + _MAX_LIST_BYTES].split("\0", len(signatures))[: len(signatures)]
        if len(names) < len(signatures) or not all(map(_may_be_name, names[:-1])):
            continue
        if (last := NAME.match(names[-1])) and all(map(_is_signature, filter(None, signatures))):
            # An empty signature repeats the one before.
            repeated: Iterator[str] = accumulate(signatures, lambda previous, text: text or previous)
            yield list(zip([*names[:-1], last[0] + RUNS_ON], repeated, strict=True))


def _may_be_name(field: str) -> bool:
    return bool(NAME.fullmatch(field)) or (not field.isascii() and min(field) > " ")


def _is_signature(text: str) -> bool:
    return bool(_SIGNATURE.fullmatch(text)) and text.count("(") == text.count(")")


def function_names(table: str, has_imports: bool) -> Iterator[str]:
    """Every name in the table's lists of functions, and a few texts that are not."""
    fields = table.split("\0")
    yield from (match[0] for match in map(NAME.match, fields) if match)
    signatures = 0  # how many fields in a row could be signatures
    for number, field in enumerate(fields):
        if signatures and field:
            # A list has as many names as signatures, and all but the last fill their fields.
            rest = (fields[at] for at in range(number, min(number + signatures, len(fields))))
            count = min(1 + sum(1 for _ in takewhile(_may_be_name, rest)), signatures)
            names = [match[0] for match in map(NAME.match, fields[number : number + count]) if match]
            # Beside lists of imports, a list can seem a little longer than it is.
            yield from (name + RUNS_ON for name in names[-(_DOUBTFUL_NAMES if has_imports else 1) :])
        may_be_signature = (field.endswith((")", "]")) and "(" in field) or (signatures and not field)
        signatures = signatures + 1 if may_be_signature else 0


def _decompress_lzss(data: bytes, sizes: Collection[int]) -> bytes:
    """The longest possible contents of the LZSS stream (Cython 3.3) at the start of some bytes.

    It has no header and no end mark. It may end where it has one of these sizes and its C string ends.
    """
    text, at, flags, end = bytearray(), 0, 1, 0
    limit = min(max(sizes, default=0), _MAX_STREAM_BYTES)
    while len(text) < limit and at + 4 < len(data):
        if flags == 1:
            flags, at = data[at] | 0x100, at + 1
        if flags & 1:
            text.append(data[at])
            at += 1
        else:
            low, high = data[at], data[at + 1]
            if low < 0x80:
                gap, length, at = low, high + 3, at + 2
            elif high < 0x80:
                gap, length, at = low + ((high & 0x60) << 2), (high & 0x1F) + 3, at + 2
            else:
                gap, length, at = low + ((high & 0x7F) << 7), data[at + 2] + 3, at + 3
            start = len(text) - gap - length
            if start < 0:
                break
            text += text[start : start + length]
        flags >>= 1
        if len(text) in sizes and data[at] == 0:
            end = len(text)
    return bytes(text[:end])
