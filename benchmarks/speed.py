"""abisolve beside uv, pip-compile and "lock, install, try the import". The tools take turns; medians are reported.

Needs the extras `test` and `benchmark`, and an otherwise idle machine: bytes are counted on its network interfaces.
"""

import argparse
import compileall
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections import namedtuple
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import round_trips
from common import ABISOLVE, CUTOFF, HERE, PIP_COMPILE, UV, pins, run

import abisolve

CASES = {case["name"]: case for case in tomllib.loads((HERE / "cases/pip.toml").read_text())["case"]}
Medians = namedtuple("Medians", "seconds fetched megabytes")
XLA, STACK = (CASES[name]["requirements"] for name in ("xla-moves-torch", "scientific-stack"))


class Bench:
    def __init__(self, folder, rounds, baseline):
        self.folder, self.rounds, self.baseline, self.missed = folder, rounds, baseline, []
        self.own_options = []  # those that only abisolve gets

    def lock(self, tool, *options, cold, python):
        cache, output = self.folder / f"cache-{tool}", self.folder / f"{tool}.txt"
        output.unlink(missing_ok=True)
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        command = {
            "uv": [*UV, "pip", "compile", "--quiet", "--python", python, CUTOFF],
            "pip-compile": PIP_COMPILE,
        }.get(tool, [*ABISOLVE, "lock", "--python", python, CUTOFF, *self.own_options])
        variables = {"PYTHONPATH": str(self.baseline / "src")} if tool == "baseline" else {}
        words = *command, "requirements.in", "-o", output, "--cache-dir", cache, *options
        done = run(*words, cwd=self.folder, **variables)
        assert done.code == 0, done.err
        return done

    def compare(self, title, requirements, tools, *options, cold, rounds=None, python=sys.executable):
        """Print and return each tool's medians."""
        (self.folder / "requirements.in").write_text("\n".join(requirements))
        tools = [*tools, "baseline"] if self.baseline else tools
        lock = partial(self.lock, cold=cold, python=python)
        turns = [[lock(tool, *options) for tool in tools] for _ in range(rounds or self.rounds)]
        print(title)
        return {tool: report(tool, runs) for tool, runs in zip(tools, zip(*turns, strict=True), strict=True)}

    def bar(self, label, value, limit):
        """Print a figure, and note it if it is above its limit. None is no limit."""
        is_missed = limit is not None and value > limit
        print(f"  => {label}: {value:.2f}" + f" (at most {limit})" * (limit is not None) + "  MISSED" * is_missed)
        self.missed += [label] * is_missed

    def ratio(self, figures, other, limit=None):
        self.bar(f"times {other}", figures["abisolve"].seconds / figures[other].seconds, limit)


def add_options(parser, rounds):
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit, which is timed too")


@contextmanager
def opened_bench(arguments):
    compileall.compile_dir(Path(abisolve.__file__).parent, quiet=1)  # as pip does when it installs a wheel
    with tempfile.TemporaryDirectory() as folder:
        yield Bench(Path(folder), arguments.rounds, arguments.baseline and arguments.baseline.absolute())


def report(label, runs):
    median = Medians(*(statistics.median(getattr(timing, name) for timing in runs) for name in Medians._fields))
    print("  {:28} {:8.3f} s {:8.1f} MB fetched {:6.0f} MB of memory".format(label, *median), flush=True)
    return median


def trips(bench):
    bench.missed += ["round trips"] * round_trips.main()


def xla(bench):
    cold = bench.compare("torch torch-xla, empty cache", XLA, ["abisolve", "uv"], cold=True)
    bench.ratio(cold, "uv", 2.5)
    title, rounds = "torch torch-xla, offline, warm cache", 4 * bench.rounds
    bench.ratio(bench.compare(title, XLA, ["abisolve", "uv"], "--offline", cold=False, rounds=rounds), "uv")


def stack(bench):
    tools = ["abisolve", "pip-compile", "uv"]
    cold = bench.compare("scientific stack, empty cache", STACK, tools, cold=True)
    bench.ratio(cold, "uv", 4)
    bench.ratio(bench.compare("scientific stack, warm cache", STACK, tools, cold=False), "pip-compile", 0.2)
    bench.compare(
        "scientific stack, empty cache, --no-symbol-index", STACK, ["abisolve"], "--no-symbol-index", cold=True
    )


def large(bench):
    ours = bench.compare("vllm, empty cache", ["vllm"], ["abisolve", "uv"], cold=True, rounds=1)["abisolve"]
    bench.bar("seconds", ours.seconds, 27)
    bench.bar("MB fetched", ours.fetched, 260)
    three = ["tensorflow", "torch", "jax"]
    ours = bench.compare("tensorflow torch jax, empty cache", three, ["abisolve", "uv"], cold=True, rounds=1)
    bench.bar("MB of memory", ours["abisolve"].megabytes, 300)


def unindexed(bench):
    """The same large requests, as they go once their releases are newer than the shipped index."""
    for names in (["vllm"], ["tensorflow", "torch", "jax"]):
        title = f"{' '.join(names)}, empty cache, --no-symbol-index"
        bench.compare(title, names, ["abisolve"], "--no-symbol-index", cold=True, rounds=1)


def torchtext(bench):
    """An old extension with no symbol index: twenty releases of torch are ruled out from their wheels."""
    bench.own_options = ["--no-symbol-index"]
    title = "torchtext, empty cache, --no-symbol-index"
    cold = bench.compare(title, ["torchtext"], ["abisolve", "uv"], cold=True, rounds=min(bench.rounds, 3))
    bench.own_options = []
    bench.ratio(cold, "uv", 15)
    bench.bar("MB fetched", cold["abisolve"].fetched, 200)


def trial(bench):
    """One try of one torch version: what it costs to find out without abisolve."""
    bench.compare("torch torch-xla, by trial", XLA, ["uv"], cold=True, rounds=1)
    python = bench.folder / "env/bin/python"
    run(*UV, "venv", "--python", sys.executable, bench.folder / "env")
    report(
        "then uv pip install", [run(*UV, "pip", "install", "-p", python, "--no-cache", "-r", bench.folder / "uv.txt")]
    )
    tried = run(python, "-c", CASES["xla-moves-torch"]["smoke"])
    report(f"then the import {'fails' if tried.code else 'works'}", [tried])
    size = sum(path.lstat().st_size for path in (bench.folder / "env").rglob("*"))
    print(f"  {size / 1e9:.1f} GB on disk, with torch {pins((bench.folder / 'uv.txt').read_text())['torch']}\n")
    shutil.rmtree(bench.folder / "env")


def inspect(bench, pin="torch==2.9.1"):
    options = ["--no-symbol-index", "--cache-dir", bench.folder / "cache-inspect", "--json"]
    done = run(*ABISOLVE, "inspect", pin, *options)
    print(f"inspect {pin}, which no index knows")
    report("abisolve", [done])
    (bench.folder / "one.in").write_text(pin)
    packages = json.loads(run(*ABISOLVE, "lock", "one.in", "--no-abi", "--json", cwd=bench.folder).out)["packages"]
    wheel = bench.folder / "whole.whl"
    url = next(package["url"] for package in packages if package["name"] == pin.partition("=")[0])
    with httpx.stream("GET", url, follow_redirects=True, timeout=60) as reply, wheel.open("wb") as stream:
        stream.writelines(reply.iter_bytes())
    with zipfile.ZipFile(wheel) as archive:
        objects = json.loads(done.out)["objects"]
        different = sum(
            readelf(archive, entry, bench.folder) != {*map(as_readelf, entry["exports"] + entry["imports"])}
            for entry in objects
        )
    bench.bar(f"objects, of {len(objects)}, whose symbols are not readelf's", different, 0)
    bench.bar(f"per cent of its {wheel.stat().st_size / 1e6:.0f} MB", 1e8 * done.fetched / wheel.stat().st_size, 8)
    bench.bar("MB of memory", done.megabytes, 300)


def as_readelf(symbol):
    """It gives no version for the symbol that marks a version node."""
    name, _, version = symbol.partition("@")
    return name if name == version else symbol


def readelf(archive, entry, folder):
    path = Path(archive.extract(entry["path"], folder / "unpacked"))
    table = subprocess.run(["readelf", "-W", "--dyn-syms", path], capture_output=True, text=True, check=True).stdout
    path.unlink()
    rows = (line.replace("<OS specific>: 10", "UNIQUE").split() for line in table.splitlines()[3:])
    return {row[7].replace("@@", "@") for row in rows if len(row) > 7 and row[4] != "LOCAL"}


def main():
    parts = {part.__name__: part for part in (trips, xla, stack, large, unindexed, torchtext, inspect, trial)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)} (default: all; trial needs 8 GB of disk)")
    add_options(parser, rounds=5)
    arguments = parser.parse_args()
    with opened_bench(arguments) as bench:
        for name in arguments.parts or parts:
            parts[name](bench)
    return bool(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
