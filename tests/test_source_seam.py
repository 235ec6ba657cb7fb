"""A new source of wheels is one function: here, a publisher's page for each of its projects."""

import re

import pytest

from abisolve.packages import wheel_sources
from kit.wheels import addon, wheel


@pytest.fixture
def publisher(cores, servers, monkeypatch):
    """A server with two builds of `addon`, of which the newer links against no `core`, and a stray `core`."""
    server = servers()
    page = server.flat_page(addon("1.0", "core_b"), addon("2.0", "core_absent"), wheel("core", "99.0"))

    def publishers_pages(session, sources, target):
        return lambda project: [page] if project == "addon" else []

    monkeypatch.setattr(wheel_sources, "WHEEL_SOURCES", [*wheel_sources.WHEEL_SOURCES, publishers_pages])
    return server


def test_its_wheels_are_judged_and_locked_by_url_and_pip_installs_them(publisher, lock):
    outcome = lock("addon")
    assert outcome.code == 0, outcome.err
    assert re.search(rf"(?m)^addon @ {publisher.root}/\S*addon-1\.0-", outcome.text)
    assert (outcome.pins["core"], "--find-links" in outcome.text) == ("3.0", False)
    assert outcome.runs("import addon", installer="pip")


def test_the_lock_is_checked_without_it(publisher, lock, abisolve, monkeypatch):
    lock("addon")
    monkeypatch.setattr(wheel_sources, "WHEEL_SOURCES", [wheel_sources.find_links])
    assert abisolve("check", "requirements.txt").code == 0


def test_it_is_asked_only_about_its_projects(publisher, lock):
    assert (lock("core").pins, publisher.log) == ({"core": "4.0"}, [])
