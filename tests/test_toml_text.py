"""Edits to a manifest keep every other byte, and can be taken back."""

import tomllib
from pathlib import Path

import pytest

from abisolve import InputError
from abisolve.managers.pdm.manager import Pdm
from abisolve.managers.pixi.manager import Pixi
from abisolve.managers.poetry.manager import Poetry
from abisolve.managers.uv.manager import Uv
from abisolve.model.bounds import Bound, Holder
from abisolve.targets.interpreter import running

BOUND = Bound("core", "<4", holder=Holder("addon", "1.0"), reason="why", target="here")
PROJECT = '[project]\nname = "own"\ndescription = """\n[tool.uv]\nconstraint-dependencies = []\n"""\n'
LAYOUTS = [
    (Uv, PROJECT),
    (Uv, f"{PROJECT}\n[tool.uv]\npackage = false  # for now\n\n# the linter\n[tool.ruff]\n"),
    (Uv, '[[tool.uv.index]]\nurl = "a"\n\n# how it is built\n[build-system]\n\n[[tool.uv.index]]\nurl = "b"\n'),
    (Uv, "[tool]\nuv.package = false\n"),
    (Uv, "[ tool . 'uv' ]\n\"constraint-dependencies\" = [ 'a<1', \"b[x]<2\"]  # [mine]\n"),
    (Uv, '[tool.uv]\nconstraint-dependencies = [\n\t"a<1",  # mine ]\n\t# "b<2",\n]\n'),
    (Uv, '[tool.uv]\nconstraint-dependencies = [  # mine\n  "a<1"\n]\n'),
    (Pdm, f'{PROJECT}\n[dependency-groups]\ndev = ["a"]\n\n[tool.pdm]\n'),
    (Pdm, PROJECT),
    (Poetry, '[tool.poetry.dependencies]\npython = "^3.9"\n\n# tests\n[tool.poetry.group.dev.dependencies]\na = "*"\n'),
    (Poetry, PROJECT),
    (Pixi, "[workspace]\n"),
    (Pixi, "[workspace]\n\n[environments]\nother = []\n"),
    (Pixi, '[environments]\ndefault = ["a", "b"]  # ["c"]\n'),
    (Pixi, '[environments]\ndefault = {solve-group = "a"}\n'),
    (Pixi, '[environments]\ndefault = { features = [\n  "a",\n], solve-group = "a" }\n'),
    (Pixi, '[environments.default]\nsolve-group = "a"\n'),
]
SAVINGS = {
    "plain": lambda text: text.encode(),
    "crlf and bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "latin-1 comment": lambda text: b"# caf\xe9\r\n" + text.encode(),
}


def manager_of(kind, data):
    path = Path("pixi.toml" if kind is Pixi else "pyproject.toml")
    path.write_bytes(data)
    return kind(path)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("kind", "text"), LAYOUTS)
def test_bounds_are_added_read_and_removed(kind, text, saving):
    data = SAVINGS[saving](text)
    manager = manager_of(kind, data)
    first = BOUND._replace(environment="default" if kind is Pixi else "")
    added = [first, first._replace(name="ruamel-yaml", tags=frozenset(["trial"]), holder=None)]
    manager.rewrite((), added, running())
    written = manager.manifest.read_bytes()
    assert {bound._replace(line=None) for bound in manager.bounds()} == set(added)
    if saving == "crlf and bom":
        assert (written[:3], written.count(b"\n")) == (data[:3], written.count(b"\r\n"))
    manager.rewrite(manager.bounds(), (), running())
    assert manager.manifest.read_bytes() == data


def test_a_new_table_does_not_part_a_comment_from_its_own():
    manager = manager_of(Uv, b"[tool.ruff]\nx = 1\n\n# how it is built\n[build-system]\n")
    manager.rewrite((), [BOUND], running())
    assert manager.manifest.read_text() == (
        "[tool.ruff]\nx = 1\n\n[tool.uv]\nconstraint-dependencies = [\n"
        '    "core<4",  # abisolve(here): held by addon 1.0: why\n]\n\n# how it is built\n[build-system]\n'
    )


def test_a_packages_words_stay_in_the_comment():
    manager = manager_of(Uv, b"")
    manager.rewrite((), [BOUND._replace(reason='x.so\n]\nindex-url = "other"\r\x00 \udcff')], running())
    assert tomllib.loads(manager.manifest.read_text()) == {"tool": {"uv": {"constraint-dependencies": ["core<4"]}}}


def test_a_line_without_its_mark_or_commented_out_is_the_users():
    mark = "# abisolve(here): held by addon 1.0: why"
    text = f'[tool.uv]\nconstraint-dependencies = [\n"a<1",\n# "b<1", {mark}\n"c<1", "d<1", {mark}\n]\n'
    assert manager_of(Uv, text.encode()).bounds() == []


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        (Uv, b"[tool]\nuv = { package = false }\n", r"write \[tool.uv\] as a table of its own"),
        (Uv, b'[tool.uv]\nconstraint-dependencies = "a<1"\n', "cannot edit tool.uv.constraint-dependencies"),
        (Uv, "[tool.uv]\n".encode("utf-16"), "is not in UTF-8"),
        (Poetry, b'[tool.poetry.group.abisolve.dependencies]\ncore = "<9"\n', "which you have set yourself"),
    ],
)
def test_what_cannot_be_edited_is_refused(kind, data, message):
    manager = manager_of(kind, data)
    with pytest.raises(InputError, match=message):
        manager.rewrite((), [BOUND], running())
    assert manager.manifest.read_bytes() == data
