"""Judge what abisolve says of Python names by real imports, in the stacks of cases/stacks.toml.

    python benchmarks/names.py STACKS WORK [check] [present] [known] [recall] [--only STACK,...]

check    each name that `abisolve check` calls absent must be so, and each failing main import should be reported
present  no name that an imported module really has may be called absent
known    each name of cases/dropped-names.toml must be seen where it is, and called absent where it is not
recall   the share of the public names that vanished between two releases which is called absent

Stacks that are missing from STACKS are installed. WORK keeps what the imports gave. This runs the packages' code.
"""

import argparse
import hashlib
import json
import re
import shutil
import sys
import tempfile
import tomllib
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path

from common import CUTOFF, HERE, UV, run

from abisolve.environment.site_packages import _pip_package
from abisolve.facts import extract
from abisolve.facts.extract.main_modules import main_modules
from abisolve.facts.extract.names.needs import is_public
from abisolve.facts.store.database import Database
from abisolve.link.names.lookup import Namespace, Presence
from abisolve.link.names.unmet import Names
from abisolve.targets.hosts.this_machine import DiskObjects

STACKS = tomllib.loads((HERE / "cases/stacks.toml").read_text())
DROPPED = tomllib.loads((HERE / "cases/dropped-names.toml").read_text())
# The search for a repair takes most of the time of a check, and changes no fault.
PATCH = "from abisolve.solve.on_top import repair; repair.plan_repair = lambda *_, **__: None"
NO_REPAIR = [sys.executable, "-c", f"{PATCH}; import runpy; runpy.run_module('abisolve', run_name='__main__')"]
RUNS_A_PROGRAM = re.compile(r"setup|conftest|main|cli\b|script|tool[s/]|demo|bench|monkey|bin/|launch|server")


def folder_of(stack):
    """Where a stack is, which is installed if need be. One that is not in stacks.toml is named by its requirements."""
    case = STACKS.get(stack) or {"python": "3.11", "requirements": stack.split()}
    folder = ARGS.stacks / stack if stack in STACKS else ARGS.work / re.sub("[= ]+", "-", stack)[:100]
    if not folder.exists():
        cutoff = f"--exclude-newer={case['cutoff']}" if "cutoff" in case else CUTOFF
        run(*UV, "venv", "--no-python-downloads", "--python", case["python"], folder)
        if (done := run(*UV, "pip", "install", "-p", folder, cutoff, *case["requirements"])).code:
            shutil.rmtree(folder, ignore_errors=True)
            sys.exit(f"{stack} cannot be installed:\n{done.err}")
    return folder


@cache
def cache_folder():
    """One for each state of the extractors, since a cache does not notice an edit to them."""
    code = b"".join(path.read_bytes() for path in sorted(Path(extract.__file__).parent.rglob("*.py")))
    return ARGS.work / f"cache-{hashlib.sha1(code).hexdigest()[:12]}"


@lru_cache(maxsize=4)
def packages_of(stack):
    infos = sorted(folder_of(stack).glob("lib/*/site-packages/*.dist-info"))
    disk = DiskObjects(Database(cache_folder()))
    return [_pip_package(info, disk) for info in infos]


def module_at(path):
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def really(stack, **job):
    """The answer of names_child.py, from a process that has no network."""
    (bytecode := ARGS.work / "bytecode").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        answer, file = Path(folder, "answer"), Path(folder, "job")
        file.write_text(json.dumps(job | {"answer": str(answer), "bytecode": str(bytecode)}))
        apart = ["unshare", "-rn"] if shutil.which("unshare") and not run("unshare", "-rn", "true").code else []
        python = folder_of(stack) / "bin/python"
        places = dict.fromkeys(("HOME", "NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX"), folder)
        done = run(*apart, python, "-B", HERE.resolve() / "names_child.py", file, cwd=folder, **places)
        if not answer.exists():
            raise RuntimeError(f"{stack}: the imports ended with {done.code}\n{done.err[-600:]}")
        return json.loads(answer.read_text())


def failures(stack, names):
    """What each of some names raises when it is really looked up, or None. The answers are kept."""
    dotted = [name.replace(":", ".") for name in names]
    if not (file := ARGS.work / hashlib.sha1(repr([stack, dotted]).encode()).hexdigest()).exists():
        file.write_text(json.dumps(really(stack, names=dotted)["names"]))
    return dict(zip(names, map(json.loads(file.read_text()).get, dotted), strict=True))


@cache
def first_stacks():
    """The first stack that has each release, which is the one to judge it."""
    infos = ((stack, info) for stack in STACKS for info in folder_of(stack).glob("lib/*/site-packages/*-info"))
    return {info.name: stack for stack, info in reversed(list(infos))}


def judged_in(stack):
    if stack not in STACKS:
        return [package for package in packages_of(stack) if package.name in re.split("[= ]", stack)]
    first = (name for name, owner in first_stacks().items() if owner == stack)
    names = {re.sub(r"[_.]", "-", name.partition("-")[0]).lower() for name in first}
    return [package for package in packages_of(stack) if package.name in names]


def dump(stack):
    """How each main import of a stack ends, and the names of the modules of the releases that it judges."""
    if not (file := ARGS.work / f"{stack[:100]}.json").exists():
        mains = [name for package in packages_of(stack) for name in main_modules(package.name, package.file_sizes())]
        explore, tops = [], set()
        for package in judged_in(stack):
            paths = [path for path in package.paths if re.fullmatch(r"[\w/]+\.py", path)]
            modules = (module_at(path) for path in paths if is_public(path) and not RUNS_A_PROGRAM.search(path))
            explore.append(sorted((name for name in modules if name.count(".") < 4), key=lambda name: name.count(".")))
            tops.update(re.split("[./]", path)[0] for path in package.paths)
        file.write_text(json.dumps(really(stack, imports=mains, explore=explore, tops=sorted(tops))))
    return json.loads(file.read_text())


def check(stacks):
    counts = Counter()
    for stack in stacks:
        python, cached = folder_of(stack) / "bin/python", cache_folder()
        report = json.loads(run(*NO_REPAIR, "check", "--python", python, "--json", "--cache-dir", cached).out)
        faults = [fault for fault in report["faults"] if fault["path"].endswith(".py")]
        for fault in faults:
            names, is_warning = [*fault["symbols"], *fault["libraries"]], fault["status"] == "warning"
            wrong = [name for name, error in failures(stack, names).items() if not error]
            if not is_warning and not really(stack, imports=[path := module_at(fault["path"])])["imports"][path]:
                wrong.append(f"import {path}")
            counts.update({"names": len(names), fault["status"]: 1, "false alarms": len(wrong)})
            print(
                "FALSE ALARM" if wrong else "right", stack, fault["status"], fault["path"], *wrong or names, flush=True
            )
        for module, error in dump(stack)["imports"].items():
            if error and error.startswith(("ImportError", "ModuleNotFoundError", "AttributeError")):
                is_reported = any(error.endswith(f"[{fault['path']}]") or blames(fault, error) for fault in faults)
                counts["failing imports, reported" if is_reported else "failing imports, missed"] += 1
                if not is_reported:
                    print("missed", stack, module, error, flush=True)
    print("check:", dict(counts))
    return counts["false alarms"]


def blames(fault, error):
    return any(name.rpartition(".")[2] in re.findall(r"\w+", error) for name in fault["symbols"] + fault["libraries"])


def present(stacks):
    counts = Counter()
    for stack in stacks:
        packages, judged = packages_of(stack), judged_in(stack)
        names = Names(packages, {}, {}, None)
        for module, variables in dump(stack)["modules"].items():
            answer = names.namespace.find(module)
            if answer.files and answer.files[-1][0] not in judged:
                continue  # another's part of a namespace package
            asked = [f"{module}:{name}" for name in variables] if answer.presence is Presence.PRESENT else [module]
            for need in asked:
                presence, name, provider, _ = names.namespace.find(need)
                is_doubted = presence <= Presence.UNSEEN
                if is_doubted and provider and names.is_assigned(name, provider):
                    presence, is_doubted = Presence.MAYBE, False
                counts[presence.name] += 1
                if is_doubted:
                    print(presence.name, stack, need, flush=True)
    print("names that are really there:", dict(counts))
    return counts["ABSENT"]


def known(_):
    wrong = 0
    for case in DROPPED["known"]:
        for stack in filter(None, (case.get("old"), case["new"])):
            for name, error in failures(stack, case["names"]).items():
                presence = Namespace(packages_of(stack), Presence.UNSEEN if stack != case["new"] else None).find(name)[
                    0
                ]
                is_right = presence <= Presence.UNSEEN if error else presence > Presence.UNSEEN
                if stack != case["new"]:
                    is_right = not error and presence is Presence.PRESENT
                wrong += not is_right
                print("right" if is_right else "WRONG", stack, name, presence.name, error or "", flush=True)
    print(f"known: {wrong} wrong")
    return wrong


def recall(_):
    for top, (old, new) in DROPPED["recall"].items():
        modules = {name: found for name, found in dump(old)["modules"].items() if f"{name}.".startswith(f"{top}.")}
        modules = {name: found for name, found in modules.items() if name.count(".") < 2 and "._" not in name}
        gone = failures(new, list(modules))
        names = [f"{module}:{name}" for module in modules if not gone[module] for name in modules[module]]
        # What a module imports for its own use is easy to see, and of no interest.
        names = [name for name in names if ":_" not in name and name.partition(":")[2] not in sys.stdlib_module_names]
        errors = gone | failures(new, names)
        vanished = [name for name, error in errors.items() if error and f"named '{name.replace(':', '.')}'" in error]
        before, after = Namespace(packages_of(old), Presence.UNSEEN), Namespace(packages_of(new))
        counts = Counter()
        for name in vanished:
            now, then = after.find(name).presence, before.find(name).presence
            is_found = now is Presence.ABSENT or (now <= Presence.UNSEEN and then is Presence.PRESENT)
            counts[is_found] += 1
            if not is_found:
                print("not found", name, f"was {then.name}, is {now.name}")
        print(f"recall: {top} {counts[True]} of {len(vanished)}", flush=True)


if __name__ == "__main__":
    TESTS = {test.__name__: test for test in (check, present, known, recall)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stacks", type=lambda text: Path(text).resolve())
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("tests", nargs="*")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(STACKS))
    ARGS = parser.parse_args()
    ARGS.work.mkdir(parents=True, exist_ok=True)
    sys.exit(sum(TESTS[name](ARGS.only) for name in ARGS.tests or TESTS) > 0)
