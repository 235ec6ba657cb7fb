"""The requirements of real projects, locked by abisolve and by uv in turns: with an empty cache, and then warm.

Each list is for its own version of Python, which must be on the PATH as `python3.X`. Needs an otherwise idle machine.
"""

import argparse
import shutil
import statistics
import sys
import tomllib

from common import HERE
from speed import add_options, opened_bench

# For each state of the cache: the most times uv that the median and the worst list may take.
BARS = {"empty cache": (2.5, 5), "warm": (1.25, None)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="some of the lists (default: all)")
    parser.add_argument("--no-symbol-index", action="store_true")
    add_options(parser, rounds=3)
    arguments = parser.parse_args()
    cases = tomllib.loads((HERE / "cases/real-lists.toml").read_text())["case"]
    ratios = {}
    with opened_bench(arguments) as bench:
        bench.own_options = ["--no-symbol-index"] * arguments.no_symbol_index
        for case in (case for case in cases if case["name"] in arguments.names or not arguments.names):
            python = shutil.which(f"python{case['python']}") or sys.exit(f"python{case['python']} is not on the PATH")
            for state in BARS:
                title, tools = f"{case['name']}, Python {case['python']}, {state}", ["abisolve", "uv"]
                figures = bench.compare(title, case["requirements"], tools, python=python, cold=state != "warm")
                for tool in figures.keys() - {"uv"}:
                    ratios.setdefault((tool, state), []).append(figures[tool].seconds / figures["uv"].seconds)
        for (tool, state), found in sorted(ratios.items()):
            median, worst = BARS[state] if tool == "abisolve" else (None, None)
            bench.bar(f"{tool}, {state}: the median, in times uv", statistics.median(found), median)
            bench.bar(f"{tool}, {state}: the worst, in times uv", max(found), worst)
    return bool(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
