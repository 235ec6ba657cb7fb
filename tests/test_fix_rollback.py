"""`fix` undoes its own changes and no others, and a project's files keep their owner and their links."""

import os
import stat
from pathlib import Path

import pytest

from kit.managers import Project, bounds
from kit.wheels import addon


@pytest.fixture
def project(cores, monkeypatch):
    cores.add(addon("1.0", "core_b"), addon("2.0", "core_c", "twin"))
    return lambda name: Project(name, cores, monkeypatch)


@pytest.fixture
def uv(project):
    found = project("uv")
    found.write("addon")
    found.run("lock")
    return found


def meanwhile(uv, edit, when=lambda text: "<4" in text, fails=True):
    """Make an edit once, while uv is locking a manifest of some kind. From then on, uv may get no page."""
    pending = [edit]

    def intercept(handler):
        is_uv = handler.headers["User-Agent"].startswith("uv")
        if is_uv and pending and when(uv.manifest.read_text()):
            pending.pop()()
        return is_uv and fails and not pending and handler.reply(404)

    uv.index.intercept = intercept


@pytest.mark.parametrize("is_from_an_old_buffer", [False, True])
def test_an_edit_of_the_manifest_stays_and_the_bound_goes(uv, abisolve, is_from_an_old_buffer):
    original, lock = uv.manifest.read_text(), uv.files[1]

    def edit():
        uv.manifest.write_text("# mine\n" + (original if is_from_an_old_buffer else uv.manifest.read_text()))

    meanwhile(uv, edit)
    outcome = abisolve("fix")
    assert (outcome.code, uv.manifest.read_text(), uv.files[1]) == (1, f"# mine\n{original}", lock)
    assert "pyproject.toml was changed by someone else" in outcome.err


def test_a_bound_that_was_removed_comes_back_beside_the_edit(uv, abisolve):
    assert abisolve("fix").code == 0
    uv.replace('"addon"', '"twin"')
    uv.run("lock")
    original = uv.manifest.read_text()
    meanwhile(uv, lambda: uv.replace("as few", "my own, as few"), when=lambda text: "<4" not in text)
    assert abisolve("fix").code == 1
    assert uv.manifest.read_text() == original.replace("as few", "my own, as few")


def test_an_edit_that_is_half_done_is_not_touched(uv, abisolve):
    meanwhile(uv, lambda: uv.replace("[project]", "[project"))
    outcome = abisolve("fix")
    assert (outcome.code, uv.manifest.read_text().startswith("[project\n")) == (2, True)
    assert "could not undo its changes to pyproject.toml" in outcome.err


def test_a_lock_that_someone_else_wrote_stays(uv, abisolve):
    manifest, lock = uv.files
    meanwhile(uv, lambda: uv.lock.write_bytes(b"# mine\n" + lock))
    assert (abisolve("fix").code, uv.files) == (1, [manifest, b"# mine\n" + lock])


def test_an_edit_that_moves_the_lines_does_not_save_a_needless_bound(uv, abisolve):
    assert abisolve("fix").code == 0
    uv.replace('"addon"', '"twin"')
    uv.run("lock")
    pending = [lambda: uv.replace("[project]", "# mine\n[project]")]
    uv.index.intercept = lambda handler: (
        pending and "/core/" in handler.path and not handler.headers["User-Agent"].startswith("uv") and pending.pop()()
    )
    assert bounds(abisolve("fix", "--json")) == {"core<4": "removed"}
    assert (uv.manifest.read_text().startswith("# mine\n"), pending) == (True, [])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", ["uv", "pdm"])
def test_the_files_keep_their_owner_mode_and_symlink(project, abisolve, name):
    managed = project(name)
    managed.write("addon")
    managed.run("lock")
    for path in (managed.manifest, managed.lock):
        path.symlink_to(path.rename(f"real-{path}"))
        os.chown(path, 1234, 5678)
        path.chmod(0o640)

    def identities():
        statuses = [(path.is_symlink(), path.stat()) for path in (managed.manifest, managed.lock)]
        return {(is_link, row.st_uid, row.st_gid, stat.S_IMODE(row.st_mode)) for is_link, row in statuses}

    if name == "uv":
        meanwhile(managed, lambda: None)
        assert (abisolve("fix").code, identities()) == (1, {(True, 1234, 5678, 0o640)})
        managed.index.intercept = lambda handler: False
    assert (abisolve("fix").code, identities()) == (0, {(True, 1234, 5678, 0o640)})
    assert 'version = "3.0"' in Path(f"real-{managed.lock}").read_text()
