"""The examples of the README and the manual.

A `console` block is run command by command in an empty folder. Each must print what is shown, where `...` stands for
any text. Blocks with the made-up project `addon`, or with `--prebuilt`, use servers on loopback. The others need
`-m registry`.
"""

import doctest
import os
import platform
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from abisolve import cli
from kit.publishers import Publisher, extension, symbol, torch
from kit.wheels import addon, sdist, tree, wheel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
WRITTEN_ON = "2026-12-24T00:00:00Z"
is_as_written = (sys.version_info[:2], platform.machine(), platform.libc_ver()[0]) == ((3, 11), "x86_64", "glibc")
as_written = pytest.mark.skipif(not is_as_written, reason="the examples show CPython 3.11 on Linux for x86-64")


def blocks(language):
    for page in PAGES:
        for number, text in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()), 1):
            yield pytest.param(text, id=f"{page.stem}-{number}")


def examples(kind):
    """The `console` blocks whose packages are of one kind: `addon`, `--prebuilt`, or else `real`."""
    for block in blocks("console"):
        if kind == next((word for word in ("addon", "--prebuilt") if word in block.values[0]), "real"):
            yield block


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["bash", "-ec", command], env=os.environ | {"PATH": path}, **output)


def replay(block):
    for step in re.split(r"(?m)^\$ ", block)[1:]:
        command, _, shown = step.partition("\n")
        printed = shell(command).stdout
        # A line that is only `...` may stand for no line at all.
        wanted = re.sub(r"(?m)^ *\.\.\.\n", "...", re.sub(r"manylinux_2_36", "manylinux_2_...", shown))
        assert doctest.OutputChecker().check_output(wanted, printed, doctest.ELLIPSIS), f"$ {command}\n{printed}"


@as_written
@pytest.mark.parametrize("block", [*examples("addon")])
def test_an_example_with_made_up_packages(cores, block):
    cores.add(addon("1.0", "core_b"), addon("2.0", "core_b", requires=["core>9"]))
    replay(block)


@as_written
@pytest.mark.parametrize("block", [*examples("--prebuilt")])
def test_an_example_with_a_stand_in_for_the_publisher(index, servers, monkeypatch, block):
    index.add(torch("2.8.0"), torch("2.9.0"), sdist("flash-attn", "2.8.3"))
    built = extension("2.8.3", symbol("2.8"), name="flash_attn", label="cu12torch2.8")
    publisher = Publisher(servers())
    publisher.like_github(servers(), {"v2.8.3": [built]})
    publisher.rule("/releases/tags/v{version}", "flash-attn")
    Path("pyproject.toml").write_text(f"[tool.abisolve]\nrules = ['{publisher.rules}']\n")
    # That rule replaces the shipped one. If it did not, this would keep the request from the real publisher.
    monkeypatch.setenv("https_proxy", index.root)
    replay(block)


@as_written
@pytest.mark.registry
@pytest.mark.parametrize("block", [*examples("real")])
def test_an_example_with_real_packages(monkeypatch, tmp_path, block):
    monkeypatch.setenv("PIP_UPLOADED_PRIOR_TO", WRITTEN_ON)
    monkeypatch.setenv("UV_EXCLUDE_NEWER", WRITTEN_ON)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    replay(block)


@pytest.mark.parametrize("block", [block for block in blocks("sh") if "abisolve " in block.values[0]])
def test_the_commands_of_an_outline_are_accepted(block):
    commands = re.findall(r"(?m)(?:^|\| |\./run )abisolve (.*?)(?: &&|$)", block)
    assert commands
    for command in commands:
        words = shlex.split(command, comments=True)
        assert cli._parser(words).parse_args(words).command == words[0]


@pytest.mark.parametrize("block", [block for block in blocks("toml") if "[" in block.values[0].partition("#")[0]])
def test_a_settings_or_rules_file_is_accepted(index, abisolve, block):
    index.add(wheel("demo"))
    tree(Path(), {"example.toml": block, "constraints.txt": "", "requirements.in": "demo"})
    option = "--config" if "tool" in tomllib.loads(block) else "--rules"
    # Offline, so that no example's URL is asked for. Bad input would end the run before that, with 2.
    assert abisolve("lock", option, "example.toml", "--offline").code == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ], path


def test_the_workflow_publishes_an_index_that_a_lock_can_use(cores, lock, servers):
    cores.add(addon("1.0", "core_b"))
    steps = yaml.safe_load((ROOT / ".github/workflows/symbol-index.yml").read_text())["jobs"]["crawl"]["steps"]
    tree(Path(), {"index_cache/crawl.toml": 'format = 1\n[[group]]\nprojects = ["core", "addon", "absent"]'})
    done = shell(next(step["run"] for step in steps if step.get("name") == "Crawl"))
    assert done.returncode == 0, done.stdout
    site, folder = servers(), Path(steps[-1]["with"]["path"])
    site.pages = {f"/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*.*")}
    cores.log.clear()
    cores.side_files = True
    assert lock("addon", "--symbol-index", site.root).pins["core"] == "3.0"
    assert not [request for request in cores.log if request.path.endswith(".whl")]


def test_the_architecture_page_names_only_code_that_exists():
    source = ROOT / "src/abisolve"
    page = (ROOT / "docs/concepts/architecture.md").read_text()
    named = re.findall(r"`((?:[a-z_]+/)+(?:\w+\.py)?)(?:: ([\w.]+))?`", page)
    assert len(named) > 50
    for path, name in named:
        places = [*source.glob(path), *source.glob(f"*/{path}"), *ROOT.glob(path)]
        assert places, path
        for word in filter(None, name.split(".")):
            assert re.search(rf"(?m)^(\s*def |class )?{word}\b", places[0].read_text()), f"{path}: {name}"
