"""Lock real requests with no trial, install each lock, and let its smoke line judge it.

needed move: the lock imports, and the one from metadata alone (`--no-abi`) does not. needless move: both import; the
modules that the lock's notes blame are then imported too, since each public module is a root. miss: the lock does not
import. false refusal: there is no lock, though the one from metadata alone imports. A request whose name starts with
`old-` has an old pin, and is counted apart.
"""

import argparse
import hashlib
import json
import re
import statistics
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import ABISOLVE, CUTOFF, UV, pins, run

LIMIT = ["timeout", "300"]
RIGHT = ("imports", "imports after a needed move", "right refusal")
BLAMED = re.compile(r"held by .*?, where (?:\S+ which )?([\w./+-]*\w)")
# Some packages call home as they are imported.
OFFLINE = """import sys
def offline(event, arguments):
    is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname")
    if event in ("socket.connect", "socket.sendto") or is_lookup and arguments[0] not in ("localhost", "127.0.0.1"):
        raise OSError("a smoke line has no network")
sys.addaudithook(offline)
"""


def last_line(text):
    return (text.strip().splitlines() or ["it died"])[-1][:300]


def failure(lock, code, label):
    """How some code fails with a lock installed, or "" if it runs. The same pins and code are tried only once."""
    key = hashlib.sha256(repr((sys.version, sorted(pins(lock.read_text()).items()), code)).encode()).hexdigest()
    kept = lock.with_name(f"result-{key[:16]}")
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            python = f"{folder}/env/bin/python"
            run(*UV, "venv", "--python", sys.executable, f"{folder}/env")
            done = run(*UV, "pip", "install", "--no-deps", "--link-mode=hardlink", "-p", python, "-r", lock, cwd=folder)
            if done.code:
                lock.with_name(f"{label}.traceback").write_text(done.err)
                return f"it does not install: {' '.join(done.err.split())[:300]}"
            tried = run(*LIMIT, python, "-B", "-c", OFFLINE + code, cwd=folder, HOME=folder)
        if tried.code == 124:
            return "it ran out of time"
        kept.write_text(f"exit status {tried.code}\n{tried.err}" if tried.code else "")
    error = kept.read_text()
    lock.with_name(f"{label}.traceback").write_text(error)
    raised = re.findall(r"^(?:\w+\.)*[A-Z]\w+: .*", error, re.MULTILINE)
    return error and last_line(raised[-1] if raised and "Traceback" in error else error)


def blamed_modules(packages):
    """The roots that the `held by` notes name, whether as files or as modules."""
    roots = {found[1] for package in packages for note in package["notes"] if (found := BLAMED.search(note))}
    suffix = r"(/__init__)?(\.py|(\.cpython[^/]*|\.abi3)?\.so)$"
    return sorted({re.sub(suffix, "", root).replace("/", ".") for root in roots})


def outcome(locked, smoke, folder):
    """The kind of outcome of a run of `lock`, and its detail."""
    lock, plain = folder / "requirements.txt", folder / "plain.txt"
    if locked.code not in (0, 1) or "Traceback (most recent" in locked.err:
        return "error", f"exit status {locked.code}: {last_line(locked.err)}"
    # Comparing the pins finds a package that was added, as well as one that moved.
    if not plain.exists() and (unjudged := run(*ABISOLVE, "lock", CUTOFF, "--no-abi", "-o", plain, cwd=folder)).code:
        return "right refusal" if locked.code == unjudged.code == 1 else "error", f"--no-abi: {last_line(unjudged.err)}"
    if locked.code:
        error = failure(plain, smoke, "plain")
        return ("right refusal", error) if error else ("false refusal", " ".join(locked.err.split())[:300])

    result, chosen, usual = json.loads(locked.out), pins(lock.read_text()), pins(plain.read_text())
    moves = ", ".join(
        f"{name} {usual.get(name, 'added')} -> {chosen[name]}" for name in chosen if chosen[name] != usual.get(name)
    )
    error = failure(lock, smoke, "lock")
    plain_error = failure(plain, smoke, "plain") if chosen != usual else error
    if error:
        warned = "warned" if result["faults"] or "warning" in locked.err else "no warning"
        detail = f"({warned}) {error}" + (f" [{moves}]" if moves else "")
        return "miss" if plain_error else "broken by a move", detail
    if chosen == usual:
        return "imports", "(warned)" if "warning" in locked.err else ""
    if plain_error:
        return "imports after a needed move", f"[{moves}] {plain_error}"
    modules = blamed_modules(result["packages"])
    for module in modules:
        code = f"import importlib; importlib.import_module({module!r})"
        if error := failure(plain, code, f"plain-{module}"):
            after = f"and still with the move: {still}" if (still := failure(lock, code, f"lock-{module}")) else ""
            kind = "needless move" if after else "needless move, but it mends the blamed root"
            return kind, f"[{moves}] {module} fails: {error} {after}"
    return "needless move", f"[{moves}] blamed, and importing without it: {', '.join(modules) or 'no module is named'}"


def survey(name, requirements, smoke, keep):
    folder, text = keep / name, "\n".join(requirements.split())
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "requirements.in"
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
        (folder / "plain.txt").unlink(missing_ok=True)
    for stale in (folder / "requirements.txt", *folder.glob("*.traceback")):  # an earlier lock's pins would be kept
        stale.unlink(missing_ok=True)
    locked = run(*LIMIT, *ABISOLVE, "lock", CUTOFF, "--json", cwd=folder)
    (folder / "lock.json").write_text(locked.out)
    (folder / "lock.log").write_text(locked.err)
    kind, detail = outcome(locked, smoke, folder)
    print(f"{name} ({locked.seconds:.1f} s): {kind}{detail and ': '}{detail}", flush=True)
    return kind, locked.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a round, such as cases/blind-3.toml")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep locks, output and results, for the next run")
    arguments = parser.parse_intermixed_args()
    cases = tomllib.loads(arguments.file.read_text())
    names = list(dict.fromkeys(arguments.names or cases))
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"{arguments.file} has no {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        keep = (arguments.keep or Path(scratch)).resolve()
        found = dict(zip(names, pool.map(lambda name: survey(name, *cases[name], keep), names), strict=True))
    for label, is_old in (("today's releases", False), ("old pins", True)):
        if half := [found[name] for name in names if name.startswith("old-") == is_old]:
            kinds, seconds = zip(*half, strict=True)
            counts = "; ".join(f"{kind}: {count}" for kind, count in Counter(kinds).most_common())
            times = f"{sum(seconds):.0f} s in all, median {statistics.median(seconds):.1f} s"
            print(f"{label}, {len(half)} requests: {counts}. Locks took {times}")
    return any(kind not in RIGHT for kind, _ in found.values())


if __name__ == "__main__":
    sys.exit(main())
