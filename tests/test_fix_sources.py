"""`fix` keeps each package's source, and reports every pin that moves."""

import tomllib
from pathlib import Path

import pytest

from kit.channels import Channel, conda
from kit.managers import Project, bounds
from kit.wheels import addon, core, wheel

OLD = {"upload_time": "2020-01-01T00:00:00Z"}


@pytest.fixture
def private(servers, index):
    """A stranger has published each private name, at the same versions and at a higher one."""
    server = servers()
    server.add(core("3.0", "core_b"), core("4.0", "core_c"), addon("1.0", "core_b"), wheel("lib"))
    index.add(core("3.0", "core_b stranger"), core("4.0", "core_c stranger"), addon("1.0", "core_b"))
    index.add(*(wheel("lib", version, {"stranger.py": ""}) for version in ("1.0", "99")), wheel("plain"))
    return server


@pytest.fixture
def uv(private, index, monkeypatch):
    return Project("uv", index, monkeypatch)


def sources(uv):
    packages = tomllib.loads(uv.lock.read_text())["package"]
    return {row["name"]: row["source"]["registry"] for row in packages if "registry" in row["source"]}


def ways(private):
    """For each way to name a source, uv's options and abisolve's."""
    dists = private.folders["simple"].values()
    for dist in dists:
        dist.save(Path("wheels"))
    page = private.flat_page(*dists)
    return {
        "default": ([f"--default-index={private.url}"], [f"--index-url={private.url}"]),
        "extra": ([f"--index={private.url}/"], [f"--extra-index-url={private.url}"]),
        "folder": (["--no-index", "--find-links=wheels"], ["--no-index", "--find-links=wheels"]),
        "page": (["--no-index", f"--find-links={page}"], ["--no-index", f"--find-links={page}"]),
    }


@pytest.mark.parametrize(
    ("way", "is_told"), [("default", True), ("default", False), ("extra", True), ("folder", False), ("page", False)]
)
def test_a_source_from_uvs_command_line_stays(uv, private, abisolve, way, is_told):
    theirs, ours = ways(private)[way]
    ours = ours if is_told else []
    uv.write("lib", "core")
    uv.run("lock", *theirs)
    before, (source,) = uv.files, set(sources(uv).values())
    assert abisolve("fix", "--check", *ours).code == 0
    outcome = abisolve("fix", *ours)
    assert (outcome.code, outcome.out, uv.files, "kept from the lock" in outcome.err) == (0, "", before, True)

    uv.replace('"lib"', '"lib", "addon"')
    outcome = abisolve("fix", *ours)
    assert outcome.out.endswith("moved: core 4.0 -> 3.0\nnow locked: addon 1.0\n"), outcome.err
    assert sources(uv) == dict.fromkeys(["addon", "core", "lib"], source)
    assert not [request.path for request in uv.index.log if request.headers["User-Agent"].startswith("uv")]


def test_a_folder_beside_the_index_is_not_left_for_a_strangers_newer_release(uv, abisolve):
    addon("1.0", "core_b", "twin").save(Path("wheels"))
    uv.write("twin")
    uv.run("lock", "--find-links=wheels")
    uv.index.add(addon("2.0", "core_c", "twin"))
    assert (bounds(abisolve("fix", "--json")), sources(uv)["twin"]) == ({"core<4": "added"}, "wheels")


def test_a_name_that_the_locks_default_index_lacks_is_not_taken_from_another(uv, private, abisolve):
    uv.write("lib")
    uv.run("lock", f"--default-index={private.url}")
    uv.write("lib", "plain")
    outcome = abisolve("fix")
    assert (outcome.code, f"kept from the lock: --default-index={private.url}" in outcome.err) == (1, True)
    assert abisolve("fix", f"--extra-index-url={private.url}").out == "now locked: plain 1.0\n"


def test_the_order_of_several_indexes_is_found(uv, private, servers, abisolve):
    second = servers()
    second.add(wheel("lib", files={"stranger.py": ""}), wheel("tool"))
    uv.write("lib", "addon", "tool", "plain")
    uv.run("lock", f"--index={private.url}", f"--index={second.url}")
    before = sources(uv)
    assert (bounds(abisolve("fix", "--json")), sources(uv)) == ({"core<4": "added"}, before)


def test_an_index_that_is_named_serves_a_first_lock_and_a_new_dependency(uv, private, abisolve):
    private.intercept = lambda handler: handler.headers["Authorization"] != "Basic bWU6czNjcjN0" and handler.reply(401)
    with_login = private.url.replace("://", "://me:s3cr3t@")
    uv.write("addon")
    outcome = abisolve("fix", "uv.lock", "-vv", f"--index-url={with_login}")
    assert (outcome.code, set(sources(uv).values())) == (0, {private.url})
    assert "s3cr3t" not in outcome.out + outcome.err + uv.lock.read_text()
    uv.write("addon")
    uv.run("lock", "--upgrade", f"--default-index={with_login}")
    assert bounds(abisolve("fix", "--json", f"--index-url={with_login}")) == {"core<4": "added"}
    uv.write("plain")
    uv.run("lock")
    uv.write("plain", "lib")
    assert abisolve("fix", f"--extra-index-url={with_login}").code == 0
    assert sources(uv) == {"lib": private.url, "plain": uv.index.url}


def test_a_mirror_that_is_named_takes_no_pin_over(uv, private, abisolve):
    uv.write("addon")
    uv.run("lock")
    assert abisolve("fix", f"--index-url={private.url}").code == 0
    assert set(sources(uv).values()) == {uv.index.url}


def test_the_options_that_chose_the_versions_stay(uv, abisolve):
    uv.index.add(wheel("dated", "1.0", **OLD), wheel("dated", "2.0", **OLD), wheel("other", **OLD))
    uv.write("dated")
    uv.run("lock", "--resolution=lowest", "--exclude-newer=7 days", "--exclude-newer-package=other=2024-01-01")
    before = uv.files
    assert (abisolve("fix", "--check").code, abisolve("fix").code, uv.files) == (0, 0, before)
    uv.write("dated", "other")
    assert abisolve("fix").out == "now locked: other 1.0\n"


def test_what_the_users_own_edit_moves_is_reported(uv, private, abisolve):
    uv.write("lib==1.0", "plain", "core==4.0 ; sys_platform == 'win32'")
    uv.run("lock")
    table = f'[[tool.uv.index]]\nname = "ours"\nurl = "{private.url}"\nexplicit = true\n'
    uv.write("lib==1.0", "core==3.0 ; sys_platform == 'win32'", more=f'{table}[tool.uv.sources]\nlib.index = "ours"\n')
    assert abisolve("fix").out.splitlines() == [
        "moved: core 4.0 -> 3.0",
        f"moved: lib 1.0 from {uv.index.url} -> 1.0 from {private.url}",
        "no longer locked: plain 1.0",
    ]


def test_a_lock_whose_sources_uv_will_not_keep_is_left_alone(uv, private, abisolve):
    uv.index.add(wheel("tool", "2.0"))
    private.add(wheel("tool", "1.0"))
    uv.write("addon", "tool")
    uv.run("lock", f"--index={private.url}", "--index-strategy=unsafe-best-match")
    before = uv.files
    outcome = abisolve("fix")
    assert (outcome.code, uv.files) == (1, before)
    assert f"tool 2.0 from {uv.index.url} -> 1.0 from {private.url}" in outcome.err


def test_pdm_is_given_the_index_and_never_swaps_it(private, index, abisolve, monkeypatch):
    pdm = Project("pdm", index, monkeypatch)
    pdm.write("addon")
    with monkeypatch.context() as once:
        once.setenv("PDM_PYPI_URL", private.url)
        pdm.run("lock", "-S", "static_urls")
    before = pdm.files
    outcome = abisolve("fix")
    assert (outcome.code, pdm.files, f"core 4.0 from {private.root}" in outcome.err) == (1, before, True)
    assert bounds(abisolve("fix", "--json", f"--index-url={private.url}")) == {"core<4": "added"}
    assert index.root not in pdm.lock.read_text()


def test_poetry_leaves_a_source_only_when_the_manifest_does(private, index, abisolve, monkeypatch):
    poetry = Project("poetry", index, monkeypatch)
    private.add(wheel("plain"))
    poetry.write("plain")
    poetry.replace(index.url, private.url)
    poetry.run("lock")
    poetry.replace(private.url, index.url)
    before = poetry.files
    assert (abisolve("fix", f"--index-url={private.url}").code, poetry.files) == (1, before)
    assert abisolve("fix").out == f"moved: plain 1.0 from {private.url} -> 1.0 from {index.url}\n"


def test_pixi_keeps_a_packages_own_index_and_a_new_build_is_reported(private, index, abisolve, monkeypatch):
    pixi = Project("pixi", index, monkeypatch)
    Channel(index).add(conda("tool", build="a_0"), conda("tool", build="b_1"))
    pixi.manifest.write_text(
        f'{pixi.pixi_workspace()}[dependencies]\npython = "*"\ntool = {{ build = "a_0" }}\n\n'
        f'[pypi-dependencies]\naddon = "*"\ncore = {{ version = "*", index = "{private.url}" }}\n'
    )
    pixi.run("lock")
    pixi.replace("a_0", "b_1")
    outcome = abisolve("fix")
    assert outcome.out.endswith("moved: core 4.0 -> 3.0\nmoved: tool 1.0 a_0 -> 1.0 b_1\n"), outcome.err
    assert private.file_url(core("3.0", "core_b")) in pixi.lock.read_text()
