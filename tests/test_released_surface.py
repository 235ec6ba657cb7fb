"""A program that follows the user docs of a release keeps working.

Each test lists what abisolve offers today: names, flags, JSON keys and so on. The record holds those that a release's
docs showed, and each of its lines must still be true. Anything else is free to change. At a release, run this file with
RECORD_SURFACE=1, which adds what the docs now show and removes nothing.
"""

import argparse
import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import resolvelib
import yaml

import abisolve as api
from kit import real
from kit.native import library, module
from kit.wheels import addon, package, sdist, wheel

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "tests/data/released-surface.txt"
RECORDING = bool(os.environ.get("RECORD_SURFACE"))
FOR_DEVELOPERS = ("architecture", "glossary", "measurements")


def words_of_the_docs():
    """The names and flags that the user docs show as code."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*/*.md") if page.stem not in FOR_DEVELOPERS)]
    code = " ".join(span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL))
    return set(re.findall(r"[\w-]+", re.sub(r"--\[no-\]([\w-]+)", r"--\1 --no-\1", code)))


def holds(area, facts):
    """Check the record against today's facts. Each is a line, and the word by which the docs would show it, or None."""
    shown = {None, *words_of_the_docs()}
    today = {f"{area}: {line}": word for line, word in facts}
    recorded = set(RECORD.read_text().splitlines())
    # A `requires` line binds the other way round: it may go, and nothing that was released may gain one.
    demands = {line for line in {*today, *recorded} if " requires " in line}
    gone = sorted(line for line in recorded - {*today} - demands if line.startswith(f"{area}: "))
    gained = sorted(line for line in demands - recorded if line.partition(" requires ")[0] in recorded)
    assert not gone + gained, "\n".join([*(f"gone: {x}" for x in gone), *(f"new demand: {x}" for x in gained)])
    documented = {line for line, word in today.items() if word in shown}
    if RECORDING:
        RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded | documented)))
    else:
        assert recorded & documented


def table_under(heading):
    """The rows of the first table after some words in docs/reference/commands.md, each as its cells."""
    text = (ROOT / "docs/reference/commands.md").read_text().partition(heading)[2]
    rows = re.search(r"(?m)^\|-.*\n((?:\|.*\n)+)", text)[1]
    return [row.strip("| ").split(" | ") for row in rows.splitlines()]


def parameters(name, function):
    items = [item for item in inspect.signature(function).parameters.values() if item.name != "self"]
    for position, item in enumerate(items):
        yield f"{name}({item.name}=)", item.name
        if item.kind is item.POSITIONAL_OR_KEYWORD:
            yield f"{name}({item.name}) by position {position}", item.name
        if item.default is item.empty:
            yield f"{name} requires {item.name}", None


def members(name, kind):
    if name == "Settings":  # its fields are the common options
        yield from ((f"{name}({field.name}=)", None) for field in dataclasses.fields(kind))
        yield from (fact for fact in parameters(name, kind.__init__) if " requires " in fact[0])
    elif name.endswith("Request") or name in ("Style", "LinkedProvider"):  # a program makes no others
        yield from parameters(name, kind.__init__)
    elif dataclasses.is_dataclass(kind):
        yield from ((f"{name}.{field.name}", field.name) for field in dataclasses.fields(kind))
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:
        yield f"{name} is frozen", None
    if issubclass(kind, api.AbisolveError):
        error = kind("message")
        yield f"{name} is an AbisolveError with the exit code {error.exit_code}", None
        yield from ((f"{name}.{key}", key) for key in vars(error))
    for key, method in inspect.getmembers(kind, inspect.isfunction):
        if key in ("__enter__", "__exit__"):
            yield f"{name}.{key}", None
        elif not key.startswith("_") and not hasattr(resolvelib.AbstractProvider, key):
            yield f"{name}.{key}", key
            yield from parameters(f"{name}.{key}", method)


def test_the_library():
    facts = [(name, None) for name in api.__all__]
    for name in api.__all__:
        if callable(value := getattr(api, name)):
            facts += (members if inspect.isclass(value) else parameters)(name, value)
    holds("api", facts)


@pytest.fixture
def parser_of(abisolve, monkeypatch):
    """The parser that prints the help of a command, however it was put together."""

    def find(*command):
        found = []
        with monkeypatch.context() as patch:
            patch.setattr(argparse.ArgumentParser, "print_help", lambda parser, file=None: found.append(parser))
            assert abisolve(*command, "--help").code == 0
        return found[0]

    return find


def repeats(action):
    return action.nargs in ("*", "+") or isinstance(action, argparse._AppendAction)


def options(parser_of, *command):
    name, actions = " ".join(["abisolve", *command]), parser_of(*command)._actions
    operands = [action for action in actions if not action.option_strings]
    yield name, None
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for word in action.choices:
                yield from options(parser_of, *command, word)
            continue
        spellings = action.option_strings or [f"operand {operands.index(action) + 1}"]
        if action.required and action.nargs != "*":
            yield f"{name} requires {spellings[0]}", None
        value = "" if action.nargs == 0 else " VALUE..." if repeats(action) else " VALUE"
        for flag in spellings:
            yield f"{name} {flag}{value}", flag if action.option_strings else None
            yield from ((f"{name} {flag} accepts {choice}", choice) for choice in action.choices or ())
        if len(spellings) > 1 and len(spellings[0]) == 2:
            yield f"{name} {spellings[0]} is {spellings[1]}", spellings[0]


def test_the_commands(parser_of):
    holds("cli", options(parser_of))


def test_lock_takes_each_common_option_of_the_docs(parser_of):
    flags = {flag for _, cell in table_under("## Common options") for flag in re.findall(r"`(--[\w-]+)`", cell)}
    assert len(flags) > 30
    assert flags <= {flag for action in parser_of("lock")._actions for flag in action.option_strings}


def test_the_exit_codes(lock, index):
    index.add(wheel("demo"))
    outcomes = {"Done": lock("demo"), "No solution": lock("absent"), "Bad input": lock("demo>>1")}
    index.intercept = lambda handler: handler.reply(503)
    outcomes["The network"] = lock("other", "--retries=0")
    documented = {meaning: int(code) for code, meaning in table_under("| Exit code")}
    for (start, outcome), (meaning, code) in zip(outcomes.items(), documented.items(), strict=True):
        assert (meaning[: len(start)], code) == (start, outcome.code)
    holds("exit", ((f"{outcome.code} is for: {start}", None) for start, outcome in outcomes.items()))


def test_the_keys_of_the_settings_table(abisolve, parser_of):
    def is_refused(key, value):
        """There is nothing to lock here, so each run ends once the settings have been read."""
        Path("settings.toml").write_text(f"[tool.abisolve]\n{key} = {json.dumps(value)}\n")
        return "settings.toml" in abisolve("lock", "--config=settings.toml", "--offline", "-o-").err

    samples = []
    for action in parser_of("lock")._actions:
        value = True if action.nargs == 0 else ["1"] if repeats(action) else next(iter(action.choices or "1"))
        samples += [(flag[2:], value) for flag in action.option_strings if flag.startswith("--")]
    assert is_refused("no-such-key", True)
    accepted = [(key, value) for key, value in samples if not is_refused(key, value)]
    holds("tool.abisolve", ((f"{key} = {json.dumps(value)}", f"--{key}") for key, value in accepted))
    # The docs promise that pip-tools' table is read, and these are its spellings.
    assert not any(is_refused(key, ["1"]) for key in ("sources", "src-files", "extras", "upgrade-packages"))
    assert not is_refused("Index_URL", "1")


def test_the_entry_points():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    facts = [(f"script {name}", name) for name in scripts]
    holds("entry", facts + [(f"pre-commit hook {hook['id']} runs {hook['entry']}", hook["id"]) for hook in hooks])


def test_the_environment_variables(abisolve, index, lock, monkeypatch, tmp_path):
    index.add(wheel("demo"))
    index.pages = {f"/main/{subdir}/repodata.json": b'{"packages": {}}' for subdir in ("linux-64", "noarch")}
    Path("environment.yml").write_text(f"channels: ['{index.root}/main']\ndependencies: [python]\n")
    for name in {*os.environ} - {"PATH", "PIP_CONFIG_FILE", "PIP_INDEX_URL"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    names, get = set(), type(os.environ).__getitem__

    def watched(environment, name):
        """Note each unset variable that the package itself asks for."""
        try:
            return get(environment, name)
        except KeyError:
            frame = sys._getframe(1)
            while frame.f_globals["__name__"] in ("os", "collections.abc", "_collections_abc"):
                frame = frame.f_back
            if frame.f_globals["__name__"].startswith("abisolve"):
                names.add(name)
            raise

    with monkeypatch.context() as patch:
        patch.setattr(type(os.environ), "__getitem__", watched)
        lock("demo")
        lock("demo", "--retries=0", "-i", index.url.replace("http:", "https:"))
        abisolve("lock", "environment.yml", "--platform=manylinux_2_28_x86_64", "--cuda-driver=550.54")
        abisolve("explain", "no error", "--offline", "--python-version=none")
        patch.delenv("PIP_CONFIG_FILE")
        lock("", "--offline")

    # pip's variables are read all at once, so each of them is known by its effect.
    index.add(wheel("demo", "2.0a1"), sdist("demo", "1.5"))
    index.add(wheel("demo", "1.9"), folder="other")
    values = dict.fromkeys(["INDEX_URL", "EXTRA_INDEX_URL"], f"{index.root}/other")
    values |= dict.fromkeys(["NO_INDEX", "PRE", "PREFER_BINARY"], "1")
    values |= dict.fromkeys(["FIND_LINKS", "TRUSTED_HOST", "ONLY_BINARY", "NO_BINARY", "CONSTRAINT"], "absent")
    values |= dict.fromkeys(["TIMEOUT", "DEFAULT_TIMEOUT", "RETRIES", "KEYRING_PROVIDER", "CLIENT_CERT"], "bad")
    values["PROXY"] = index.root
    usual = lock("demo", "-o-").out
    assert usual == lock("demo", "-o-").out != ""
    for name, value in values.items():
        with monkeypatch.context() as patch:
            patch.setenv(f"PIP_{name}", value)
            names.update([f"PIP_{name}"] * (lock("demo", "-o-").out != usual))
    # The docs promise pip's variables as a whole.
    holds("variable", ((name, None if name.startswith("PIP_") else name) for name in names))


def keys(path, value):
    if isinstance(value, dict):
        for key, item in value.items():
            if path != "index info $.projects":  # its keys are data
                yield f"{path}.{key}", key
                yield from keys(f"{path}.{key}", item)
    for item in value if isinstance(value, list) else ():
        yield from keys(f"{path}[]", item)


def test_the_json_of_every_command(abisolve, cores):
    """The packages are chosen so that each list of objects has an item in one of the runs."""
    old, new = (library("libown.so", "own", script=f"{node} {{ own; }};") for node in ("OWN_1", "OWN_2"))
    ext = module(uses="own absent", needs=[new], runpath="$ORIGIN")
    faulty = package("faulty", ext=ext, files={"faulty/libown.so": old, "faulty/libcut.so": old[:200]})
    needy = package("needy", ext=module(needs=["libabsent.so.1"]))
    # It loads, in a way that no reading of its code could show.
    hidden = "ctypes.CDLL(here + '/' + 'os.nwobil'[::-1], 256)"
    sly = package("sly", ext=module(uses="own"), files={"sly/libown.so": old}, before=hidden)
    cores.add(addon("2.0", "core_b"), faulty, needy, sdist("source"), wheel("pulled", yanked="broken"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    served = cores.folders["simple"].values()
    installed = [dist for dist in served if (dist.name, dist.version) in (("addon", "2.0"), ("core", "4.0"))]
    shy = package("shy", ext=module(), before="raise RuntimeError('no GPU')")
    site = real.unpack(installed, next(Path("env/lib").glob("*/site-packages")))
    Path("requirements.in").write_text("addon\nfaulty\nneedy\nsource\npulled==1.0\n")
    facts = []

    def run(command, *words):
        outcome = abisolve(*command.split(), *words, "--json")
        assert outcome.out, outcome.err
        facts.extend(keys(f"{command} $", outcome.json))

    run("crawl", "core", "absent", "--workers=1", "-o", "out")
    run("index info", "out")
    run("cache info")
    run("which", "core_b", "--no-symbol-index")
    run("which", "core", "--project=core", "--no-symbol-index")
    run("matrix", "addon", "core")
    run("lock", "--allow-unlinked=faulty")
    run("check", "requirements.txt")
    run("check", installed[-1].save(Path("dist")), "--against=core")
    run("check", "--python=env")
    run("inspect", "faulty==1.0")
    run("inspect", "core==1.0")
    run("explain", "ImportError: addon/_ext.so: undefined symbol: core_b", "--python=env", "--no-symbol-index")
    real.unpack([sly, shy], site)
    run("verify", "--python=env")
    run("install", "needy", "--python=env", "--dry-run")
    for commands, cell in table_under("## JSON"):
        if not cell.startswith("The fields of"):
            printed = {key for line, key in facts if line.startswith(f"{commands.strip('`')} $")}
            # What stands in brackets is values.
            assert {*re.findall(r"`(\w+)`", re.sub(r" \(.*?\)", "", cell))} <= printed, commands
    holds("json", facts)
