"""The signature in a URL's query is used to fetch a file, and is written nowhere."""

import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import pytest

from abisolve.model.urls import without_credentials
from kit.wheels import addon, core

SECRET = "made-up-signature"
QUERY = f"?Expires=1900000000&Sig={SECRET}"


@pytest.fixture
def signing(index):
    """An index that signs its links, and serves no file without the signature."""
    dists = core("1.0", "core_a"), addon("1.0", "core_a")
    for dist in dists:
        dist.page["url"] = f"/simple/-/{dist.filename}{QUERY}"
    index.add(*dists)
    links = "".join(f'<a href="{dist.page["url"]}">x</a>' for dist in dists)
    index.pages["/links.html"] = links.encode()

    def check(handler):
        path, _, query = handler.record.path.partition("?")
        handler.record.path = path
        return path.endswith((".whl", ".html")) and SECRET not in query and handler.reply(403)

    index.intercept = check
    return index


def leaks(outcome):
    """The places that hold the signature. The cache compresses its pages."""
    found = {"output": (outcome.out + outcome.err).encode()}
    found |= {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".in"}
    for path in [name for name, data in found.items() if data.startswith(b"SQLite format")]:
        with closing(sqlite3.connect(path)) as database:
            tables = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
            for value in (
                value for name in tables for row in database.execute(f"select * from {name}") for value in row
            ):
                with suppress(TypeError, zlib.error):
                    found[path] += zlib.decompress(value)
    return [place for place, data in found.items() if SECRET.encode() in data]


def test_a_requirements_file_pins_by_version_and_installs(signing, lock):
    outcome = lock("addon", "--json", "-vv")
    assert (leaks(outcome), "signature" in outcome.err) == ([], False)
    assert outcome.runs("import addon")


def test_a_pylock_names_the_index_that_signs(signing, lock, abisolve, monkeypatch):
    outcome = lock("addon", "--json", "-o", "pylock.toml")
    assert (outcome.code, leaks(outcome), "the signatures in the URLs of addon, core" in outcome.err) == (
        0,
        [],
        True,
    )
    assert abisolve("lock", "--check", "-o", "pylock.toml").code == 0
    monkeypatch.setenv("PIP_INDEX_URL", f"{signing.root}/other")
    assert "checked 3 shared objects" in abisolve("check", "pylock.toml", "--cache-dir=other").err


@pytest.mark.parametrize("output", ["requirements.txt", "pylock.toml"])
def test_a_url_that_the_user_wrote(signing, lock, output):
    url = signing.file_url(core("1.0", "core_a")) + QUERY
    outcome = lock(
        f"core @ {url}\naddon", "--no-index", "-f", f"{signing.root}/links.html{QUERY}", "-o", output, "--json"
    )
    assert (outcome.code, leaks(outcome), "left out: the signature" in outcome.err) == (0, [], True)


def test_a_variable_keeps_it_installable(signing, lock, monkeypatch):
    monkeypatch.setenv("SIG", SECRET)
    outcome = lock(f"core @ {signing.file_url(core('1.0', 'core_a'))}?Expires=1900000000&Sig=${{SIG}}", "--json")
    assert (leaks(outcome), "?Expires=1900000000&Sig=${SIG}" in outcome.text) == ([], True)
    assert "signature" not in outcome.err
    assert outcome.runs("import core", "pip")


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("?raw=true", "?raw=true"),
        ("?job=build&private_token=abc", "?job=build"),
        ("?k=abcdef#sha256=00", "#sha256=00"),
        ("?abcdef: refused", ": refused"),
        ("?token=1234", ""),
        ("?v=${VERSION}&token=abcdef", "?v=${VERSION}"),
        ("?${QUERY}", "?${QUERY}"),
    ],
)
def test_only_what_cannot_be_a_secret_stays(query, left):
    assert without_credentials(f"see https://me:word@host/a.whl{query}") == f"see https://host/a.whl{left}"
