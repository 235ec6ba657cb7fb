"""Servers with habits of their own: devpi, and those whose optional files fail."""

import re
from pathlib import Path

import pytest

from kit.channels import Channel, isolate
from kit.wheels import wheel


def test_devpi_without_the_simple_suffix(index, lock):
    """It shows a web page at /USER/INDEX/NAME/, unless the User-Agent has the token of an installer."""

    def as_devpi(handler):
        is_installer = re.match(r"([^ ]* )*(distribute|setuptools|pip|pex|uv)/.*", handler.headers["User-Agent"])
        return handler.path.endswith("/") and not is_installer and handler.reply(200, b"<a href='1.0'>1.0</a>")

    index.add(wheel("demo"), folder="team/stable")
    index.intercept = as_devpi
    assert lock("demo", "-i", f"{index.root}/team/stable").pins == {"demo": "1.0"}


@pytest.mark.parametrize(
    "reply",
    [
        {"status": 500},
        {"status": 503},
        {"status": 200, "body": b"Name: demo", "cut": 3},
        {"status": 302},
    ],
)
def test_a_metadata_file_that_fails_gives_way_to_the_wheel(index, lock, reply):
    index.side_files = True
    index.add(wheel("demo", requires=["helper"]), wheel("helper"))

    def fail(handler):
        return re.search("demo-.*metadata", handler.path) and handler.reply(**reply, headers={"Location": handler.path})

    index.intercept = fail
    assert lock("demo", "--retries=5").pins == {"demo": "1.0", "helper": "1.0"}
    attempts = [request for request in index.log if "demo" in request.path and request.path.endswith(".metadata")]
    assert reply["status"] == 302 or len(attempts) == 2


def test_compressed_repodata_that_fails_gives_way_to_the_plain_file(index, abisolve, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    Channel(index)
    Path("environment.yml").write_text("channels: [main]\ndependencies: [python]\n")
    index.intercept = lambda handler: handler.path.endswith("noarch/repodata.json.zst") and handler.reply(500)
    assert abisolve("lock").code == 0
    # Where there is no plain file, the failure is not taken for an empty channel.
    index.intercept = lambda handler: handler.path.endswith(".zst") and handler.reply(500)
    assert abisolve("lock", "--rebuild").code == 3
