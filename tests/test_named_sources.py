"""A lock names the sources that it needs, and has a URL only where a version and a hash would not do."""

from pathlib import Path

import pytest

from kit import real
from kit.wheels import wheel


def installs_exactly(*dists):
    sites = (real.install(installer, "requirements.txt", Path.cwd() / installer) for installer in ("pip", "uv"))
    return all(real.holds(site, dist) for site in sites for dist in dists)


def marked(name, version, mark, **more):
    return wheel(name, version, files={f"{name}/__init__.py": f"mark = {mark!r}"}, **more)


def put(dist, folder):
    dist.save(folder)
    (folder / "index.html").write_text(f'<a href="{dist.filename}">{dist.filename}</a>')


@pytest.fixture
def folders(index, monkeypatch, tmp_path):
    """An extra index and a find-links folder that only pip's settings name."""
    for name in ("simple", "links"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "simple").as_uri())
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links"))
    return tmp_path


def test_folders_that_supply_nothing_stay_out_of_the_lock(index, folders, lock):
    wanted = [marked(name, "2.0", "index") for name in ("stale", "copied", "rebuilt")]
    index.add(*wanted)
    put(wheel("stale", "1.0"), folders / "simple/stale")
    wanted[1].save(folders / "links")
    put(marked("rebuilt", "2.0", "folder"), folders / "simple/rebuilt")
    text = lock("stale\ncopied\nrebuilt").text
    assert (str(folders) in text, " @ " in text) == (False, False)
    assert installs_exactly(*wanted)


@pytest.mark.parametrize(("folder", "option"), [("links", "--find-links"), ("simple/own", "--extra-index-url")])
def test_a_folder_that_supplies_a_file_is_named(folders, lock, folder, option):
    local = marked("own", "1.0", "folder")
    put(local, folders / folder)
    text = lock("own").text
    assert (text.count(str(folders)), f"\n{option} " in text, " @ " in text) == (1, True, False)
    assert installs_exactly(local)


def test_an_index_that_would_hide_more_than_it_supplies_is_not_named(index, folders, lock):
    wanted = [marked(name, "2.0", "index") for name in ("first", "second")]
    index.add(*wanted)
    for dist in (wheel("first", "1.0"), wheel("second", "1.0"), local := marked("own", "1.0", "folder")):
        put(dist, folders / "simple" / dist.name)
    text = lock("first\nsecond\nown").text
    assert (text.count(" @ "), "\nown @ " in text, "--extra-index-url" in text) == (1, True, False)
    assert installs_exactly(*wanted, local)


def test_a_source_of_the_request_is_named_though_the_settings_have_it_too(index, folders, lock):
    index.add(wheel("demo"))
    assert "\n--find-links " in lock(f"--find-links {folders / 'links'}\ndemo").text


def test_an_index_that_one_target_needs_holds_for_all(index, folders, lock):
    index.add(shared := marked("shared", "2.0", "index"))
    put(wheel("shared", "1.0"), folders / "simple/shared")
    put(wheel("own"), folders / "simple/own")
    text = lock("shared ; os_name != 'nt'\nown ; os_name == 'nt'", "--platforms=linux,linux/arm64,windows").text
    assert "\n--extra-index-url " in text
    assert installs_exactly(shared)


@pytest.mark.parametrize(("options", "has_url"), [([], False), (["--no-hashes"], True)])
def test_a_hash_chooses_among_the_builds_of_a_version(index, lock, options, has_url):
    early = marked("demo", "1.0", "early", upload_time="2025-01-01T00:00:00Z")
    index.add(early, marked("demo", "1.0", "late", build="1", upload_time="2025-06-01T00:00:00Z"))
    assert (" @ " in lock("demo", "--exclude-newer=2025-03-01", *options).text) == has_url
    assert installs_exactly(early)


def test_without_hashes_a_rival_in_pips_own_folders_calls_for_a_url(index, folders, lock):
    index.add(wanted := marked("demo", "1.0", "index"))
    marked("demo", "1.0", "folder").save(folders / "links")
    assert "\ndemo @ " in lock("demo", "--no-hashes").text
    assert installs_exactly(wanted)
