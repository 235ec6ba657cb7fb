"""`--exclude-newer` where upload times are missing."""

from pathlib import Path

import pytest

from abisolve.index.sources import Option, Route, read_sources
from abisolve.model.request import Settings
from abisolve.operations.opening import open_session
from abisolve.packages.repository import open_repository
from abisolve.targets.python_choice import choose_python
from abisolve.targets.target_choice import choose_target
from kit.channels import Channel, conda, isolate
from kit.torches import torch
from kit.wheels import wheel

CUTOFF = "--exclude-newer=2025-06-01"
EARLY, LATE = {"upload_time": "2025-01-01T00:00:00Z"}, {"upload_time": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize("form", ["json", "html"])
def test_an_index_with_no_times_is_refused_by_name(index, refused, form):
    index.form = form
    index.add(wheel("demo", "1.0"), wheel("demo", "2.0"))
    said = refused(2, "demo", CUTOFF, "-i", index.url.replace("://", "://user:hunter2@"))
    assert (f"{index.url} gives no upload times" in said, "hunter2" in said) == (True, False)


@pytest.mark.parametrize("command", ["inspect", "crawl"])
def test_other_commands_refuse_it_too(index, abisolve, command):
    index.add(wheel("demo", "1.0"), wheel("demo", "2.0"))
    outcome = abisolve(command, "demo", CUTOFF)
    assert (outcome.code, f"{index.url} gives no upload times" in outcome.err) == (2, True)


def test_an_index_in_a_folder_is_refused(refused):
    wheel("demo").save(Path("simple/demo"))
    assert "simple gives no upload times" in refused(2, "demo", CUTOFF, "-i", "simple")


def test_an_extra_index_with_no_times_matters_only_for_what_is_taken_from_it(index, servers, lock, refused):
    extra = servers()
    index.add(wheel("demo", "1.0", **EARLY), wheel("demo", "2.0", **LATE))
    extra.add(wheel("demo", "0.5"), wheel("demo", "2.0"), wheel("private"))
    # Its copy of 2.0 is as new as the original.
    assert lock("demo", CUTOFF, "--extra-index-url", extra.url).pins == {"demo": "1.0"}
    assert f"{extra.url} gives no upload times" in refused(2, "demo\nprivate", CUTOFF, "--extra-index-url", extra.url)


def test_a_file_with_no_time_among_dated_ones_is_kept_and_named(index, lock):
    index.add(wheel("demo", "1.0", **EARLY), wheel("demo", "2.0"), wheel("other", **EARLY))
    outcome = lock("demo\nother", CUTOFF)
    assert (outcome.pins["demo"], "no upload time for demo 2.0," in outcome.err) == ("2.0", True)


def test_find_links_are_kept_and_a_page_is_named(index, lock):
    wheel("near").save(Path("wheels"))
    outcome = lock("near\nfar", CUTOFF, "-f", "wheels", "-f", index.flat_page(wheel("far")))
    assert (outcome.pins, "no upload time for far 1.0," in outcome.err) == ({"far": "1.0", "near": "1.0"}, True)


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_backend_needs_times_for_its_builds_and_not_for_its_copies(index, servers, lock, is_dated):
    pytorch = servers()
    pytorch.like_pytorch()
    build = torch("2.5.0+cpu", requires=["jinja2", "only-there"], **(EARLY if is_dated else {}))
    pytorch.add(build, wheel("jinja2", "2.0"), wheel("jinja2", "3.0"), wheel("only-there"), folder="whl/cpu")
    index.add(wheel("jinja2", "2.0", **EARLY), wheel("jinja2", "3.0", **LATE))
    outcome = lock("torch", CUTOFF, "--torch-backend=cpu", f"--torch-index-url={pytorch.root}/whl")
    if is_dated:
        assert outcome.pins == {"jinja2": "2.0", "only-there": "1.0", "torch": "2.5.0+cpu"}
    else:
        assert (outcome.code, "/whl/cpu gives no upload times" in outcome.err) == (2, True)


def test_a_projects_cutoff_comes_before_an_indexs_and_that_before_the_general_one(index, servers):
    routed = servers()
    for server, names in ((index, ["plain", "exempt"]), (routed, ["there", "strict"])):
        server.add(*(wheel(name, version, **when) for name in names for version, when in (("1", EARLY), ("2", LATE))))
    scopes = {"": "2025-06-01", "exempt": "false", f"{routed.url}/": "false", "strict": "2025-06-01"}
    settings = Settings()
    python = choose_python(settings)
    options = [Option("--exclude-newer", value, scope=scope) for scope, value in scopes.items()]
    sources = read_sources(settings, python.real).with_files(options, [Route(routed.url)])
    with open_session(sources) as session:
        repository = open_repository(session, sources, choose_target(settings, python, session.disk))
        names = "plain", "exempt", "there", "strict"
        assert [bool(repository.files(name, repository.versions(name)[0])) for name in names] == [0, 1, 1, 0]


def test_a_conda_channel_with_no_times_is_refused(index, abisolve, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path, index)
    channel = Channel(index)
    Path("environment.yml").write_text("channels: [main]\ndependencies: [python]\n")
    outcome = abisolve("lock", CUTOFF)
    assert (outcome.code, f"{index.root}/main gives no upload times" in outcome.err) == (2, True), outcome.err
    dated = conda("other")
    dated.record["timestamp"] = 1_700_000_000_000
    channel.add(dated)
    assert abisolve("lock", CUTOFF).code == 0
