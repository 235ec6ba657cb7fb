"""Compare `abisolve check --json` with what glibc's loader said. Other arguments go to abisolve.

python benchmarks/verdicts.py --find-links FOLDER_WITH_CPU_TORCH
"""

import argparse
import csv
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from common import ABISOLVE, HERE, run


def disagreement(said, entry):
    if entry is None:
        return "no verdict"
    if entry["verdict"] != ("links" if said == "ok" else "fails"):
        return f"{entry['verdict']} {entry['missing_libraries']} {entry['missing_symbols'][:3]} {entry['reason'] or ''}"
    # The cause must be the loader's too.
    symbol, library = re.search(r"undefined symbol: (\w+)", said), re.match(r"(\S+): cannot open", said)
    if symbol and symbol[1] not in [name.partition("@")[0] for name in entry["missing_symbols"]]:
        return f"fails, but not for that symbol: {entry['missing_libraries']}"
    if library and library[1] not in entry["missing_libraries"]:
        return "fails, but not for that library"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern over `torch-X extension==V`")
    parser.add_argument("--find-links", help="where the +cpu wheel of torch is")
    arguments, passed_on = parser.parse_known_args()
    totals = Counter()
    for table in sorted((HERE / "loader-verdicts").glob("*.tsv")):
        local = ["--find-links", arguments.find_links] if "+" in table.name and arguments.find_links else []
        rows = defaultdict(list)
        for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t"):
            if row["loader"] != "aborted" and re.search(arguments.only, f"{table.stem} {row['extension']}"):
                rows[row["extension"]].append(row)
        for extension, its_rows in rows.items():
            with tempfile.TemporaryDirectory() as folder:
                pins = Path(folder, "pins.txt")
                pins.write_text(f"{table.with_suffix('.txt').read_text()}{extension}\n")
                done = run(*ABISOLVE, "check", pins, "--json", "--python-version=3.11", *local, *passed_on)
            if not done.out:
                print(f"{table.stem} {extension}: {done.err}")
            objects = json.loads(done.out or '{"objects": []}')["objects"]
            entries = {entry["path"]: entry for entry in objects if entry["distribution"] == extension.split("==")[0]}
            for row in its_rows:
                problem = disagreement(row["loader"], entries.get(row["object"]))
                totals["disagree" if problem else "agree"] += 1
                if problem:
                    print(f"{table.stem} {extension} {row['object']}\n  loader: {row['loader']}\n  ours: {problem}")
        print(f"after {table.stem}: {totals['agree']} agree, {totals['disagree']} disagree", flush=True)
    return bool(totals["disagree"])


if __name__ == "__main__":
    sys.exit(main())
