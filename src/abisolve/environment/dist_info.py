"""The dist-info folder of an installed distribution: its project's name, and the files in its RECORD.

Like the transaction, which uses it, this module imports the standard library alone.
"""

import csv
import re
from pathlib import Path


def project_of(info: Path) -> str:
    """The normalised name of the project that a dist-info, an egg-info or an egg-link is for."""
    return re.sub(r"[-_.]+", "-", info.stem if info.suffix == ".egg-link" else info.stem.partition("-")[0]).lower()


def read_record(record: Path) -> dict[str, str]:
    """The hash of each file that a RECORD lists, or an empty string. The paths have forward slashes."""
    rows = csv.reader(record.read_text(encoding="utf-8", errors="replace").splitlines())
    return {row[0].replace("\\", "/"): row[1] if len(row) > 1 else "" for row in rows if row}
