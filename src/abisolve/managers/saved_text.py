"""A user's text file that is to be edited, and saved in the form that it had."""

import codecs
import json
import re
from pathlib import Path

from abisolve.model.errors import InputError, disk_errors
from abisolve.util.atomic_write import write_atomically

_BOM = "\ufeff"


class SavedText:
    """A file's `text`, with no byte order mark and with a last line ending. Saving undoes those two changes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with disk_errors(f"cannot read {path}"):
            self._saved = data = path.read_bytes()
        self.encoding = json.detect_encoding(data).removesuffix("-sig")
        if self.encoding in ("utf-16", "utf-32"):
            self.encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        self._errors = "surrogateescape" if self.encoding == "utf-8" else "surrogatepass"
        try:
            text = data.decode(self.encoding, self._errors)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not valid {self.encoding.upper()}; save it as UTF-8") from error
        self._bom = _BOM if text.startswith(_BOM) else ""
        self.newline = max(("\n", "\r\n", "\r"), key=re.findall(r"\r\n|\r|\n", text).count)
        self.text = text.removeprefix(_BOM)
        self._added = self.newline if self.text and not text.endswith(("\n", "\r")) else ""
        self.text += self._added

    def save(self, text: str) -> None:
        """Write the file with another text, if that changes it."""
        text = text.removesuffix(self._added)
        if (data := (self._bom + text).encode(self.encoding, self._errors)) != self._saved:
            write_atomically(self.path, data)
            self._saved = data
