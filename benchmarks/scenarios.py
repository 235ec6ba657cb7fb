"""Run resolver scenarios in uv's TOML form through pip and abisolve, on loopback.

abisolve must meet every expectation that pip meets. Where pip does not, it is compared with pip's answer.
"""

import argparse
import json
import sys
import tempfile
import tomllib
from pathlib import Path

from common import ABISOLVE, HERE, pins, run
from packaging.version import Version

sys.path.insert(0, str(HERE.parent / "tests"))
from kit.server import Server
from kit.wheels import buildable, sdist, wheel


def files(name, version, release):
    requires = list(release.get("requires", ()))
    requires += [f"{line} ; extra == '{extra}'" for extra, lines in release.get("extras", {}).items() for line in lines]
    headers = [f"Provides-Extra: {extra}" for extra in release.get("extras", ())]
    page = {key: release[key] for key in ("yanked", "requires_python") if key in release}
    for tag in release.get("wheel_tags") or ["py3-none-any"]:
        yield wheel(name, version, requires=requires, headers=headers, tag=tag, **page)
    if release.get("sdist", True):
        yield sdist(name, version, files=buildable(name, requires, version=version), **page)


def outcomes(scenario, folder):
    """Each tool's versions, or None where it finds no solution."""
    server = Server()
    for name, package in scenario.get("packages", {}).items():
        for version, release in package["versions"].items():
            server.add(*files(name, str(Version(version)), release))
    (folder / "in").write_text("\n".join(scenario["root"]["requires"]))
    options = ["-i", server.url, "--python-version", scenario.get("environment", {}).get("python", "3.12")]
    options += ["--pre"] * bool(scenario.get("resolver_options", {}).get("prereleases"))
    pip = [sys.executable, "-m", "pip", "install", "-q", "--dry-run", "--target=site", "--report=-", "-r", "in"]
    # pip takes another Python only without sdists, so where one is needed it runs for this one.
    releases = (
        release for package in scenario.get("packages", {}).values() for release in package["versions"].values()
    )
    needs_sdist = any("wheel_tags" in release for release in releases)
    try:
        theirs = run(
            *pip, *(options[:2] + options[4:] if needs_sdist else [*options, "--only-binary=:all:"]), cwd=folder
        )
        ours = run(*ABISOLVE, "lock", "in", "-o", "-", "--cache-dir=cache", *options, cwd=folder)
    finally:
        server.close()
    assert ours.code in (0, 1), ours.err
    plan = [] if theirs.code else [item["metadata"] for item in json.loads(theirs.out)["install"]]
    return None if theirs.code else {m["name"]: m["version"] for m in plan}, None if ours.code else pins(ours.out)


def meets(outcome, expected):
    if outcome is None or not expected["satisfiable"]:
        return outcome is None and not expected["satisfiable"]
    return "packages" not in expected or outcome == {n: str(Version(v)) for n, v in expected["packages"].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    total = by_pip = missed = same = 0
    for path in sorted(parser.parse_args().folder.rglob("*.toml")):
        scenario = tomllib.loads(path.read_text())
        with tempfile.TemporaryDirectory() as folder:
            theirs, ours = outcomes(scenario, Path(folder))
        met = meets(theirs, scenario["expected"])
        total, by_pip, same = total + 1, by_pip + met, same + (ours == theirs)
        missed += met and not meets(ours, scenario["expected"])
        if ours != theirs:
            print(f"{path.stem}: pip {theirs}, abisolve {ours}, expected {scenario['expected']}")
    print(f"{total} scenarios: pip meets {by_pip}, and abisolve misses {missed} of those; {same} answers are pip's")
    return bool(missed or not total)


if __name__ == "__main__":
    sys.exit(main())
