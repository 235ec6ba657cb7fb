"""An ELF string table."""

from abisolve.model.errors import CorruptError


class Strings:
    """The names in a string table, by offset."""

    def __init__(self, data: bytes) -> None:
        # One character per byte, so that offsets into the table index the text.
        self._text = data.decode("latin-1")
        # Names may share bytes, so a small table could otherwise expand to gigabytes.
        self._allowance = 16 * len(data) + (1 << 20)

    def raw(self, offset: int) -> str:
        """A name with one character for each byte, as it is hashed."""
        end = self._text.find("\0", offset)
        if end < 0:
            raise CorruptError("a name lies outside its string table")
        self._allowance -= end - offset
        if self._allowance < 0:
            raise CorruptError("its names are many times longer than the table that holds them")
        return self._text[offset:end]

    def at(self, offset: int) -> str:
        """A name, decoded as UTF-8."""
        name = self.raw(offset)
        return name if name.isascii() else name.encode("latin-1").decode("utf-8", "backslashreplace")
