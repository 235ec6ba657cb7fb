"""Which releases a trial tries, what it says meanwhile, and who is named as the holder."""

import pytest
from test_trials import OLD_NAME, UNSEEN, USES_IT, app, day, history, tried

from kit.environments import Environment
from kit.native import SUFFIX, library, module
from kit.wheels import package

CLIENT = "class Client:\n    def __init__(\n        self,\n        {}=None,\n    ):\n        proxies = None\n"
FRAME = "class Frame:\n    def {}(self):\n        [].append(1)\n"


@pytest.mark.parametrize(
    ("good", "bad", "use"),
    [
        (CLIENT.format("proxies"), CLIENT.format("proxy"), "base.Client(proxies={})"),
        (FRAME.format("append"), FRAME.format("concat"), "base.Frame().append()"),
    ],
    ids=["parameter", "attribute"],
)
def test_a_member_of_a_class_picks_the_suspect_and_its_release(index, lock, good, bad, use):
    index.add(*history("base", 9, 7, good, bad), *history("other", 10, 10))
    index.add(app(f"import other, base\n{use}", ["other", "base"]))
    outcome = lock("app", "--verify")
    assert (outcome.pins["base"], tried(outcome)) == ("7.0", ["base 7.0", "base 8.0"])


def test_a_symbol_picks_the_suspect_and_its_release(index, lock):
    for number in range(1, 10):
        files = {"base/libbase.so": library("libbase.so", "old" if number < 7 else "new")}
        index.add(package("base", f"{number}.0", files=files, upload_time=day(number)))
    use = "import other, base\ngetattr(ctypes.CDLL(base.here + '/libbase.so'), 'old')"
    index.add(*history("other", 10, 10), app(use, ["other", "base"]))
    outcome = lock("app", "--verify")
    assert (outcome.pins["base"], tried(outcome)) == ("6.0", ["base 6.0"])


def test_with_no_clue_the_ends_of_a_series_are_tried_first(index, lock):
    versions = [f"1.{minor}.{patch}" for minor in (0, 1) for patch in range(12)]
    index.add(*(package("base", v, before=f"new = {v[2]}", upload_time=day(n)) for n, v in enumerate(versions)))
    index.add(app("import base\nassert not base.new", year=1))
    assert tried(lock("app", "--verify")) == ["base 1.0.1", "base 1.1.0", "base 1.0.11"]


def test_of_many_packages_that_went_back_together_the_needless_are_dropped_by_halves(index, lock):
    names = [f"p{number}" for number in range(8)]
    index.add(*(one for name in names for one in history(name, 2, 1, "new = 0", "new = 1")))
    index.add(app(f"import {', '.join(names)}\nassert not p0.new", names, year=1))
    outcome = lock("app", "--verify")
    assert [name for name in names if outcome.pins[name] == "1.0"] == ["p0"]
    assert len(tried(outcome)) < 4 + 1 + len(names)


def test_a_pure_wheel_that_works_is_taken_and_stays(index, lock, abisolve):
    """Old generated code needs protobuf 3.20, whose error says so."""
    refuses = "def make(): raise TypeError('Downgrade the base package to 3.2.x or lower')"
    for number, version in enumerate(["3.0", "3.1", "3.2.0", "3.2.1", "4.0", "4.1", "5.0"]):
        more = {"ext": module(), "before": refuses} if version >= "4" else {"before": "def make(): pass"}
        index.add(package("base", version, upload_time=day(number), **more))
    index.add(app("import base\nbase.make()", year=0))
    outcome = lock("app", "--verify")
    said = "a pure-Python wheel"
    text = outcome.text
    assert (tried(outcome), said in outcome.err, said in text) == (["base 3.2.1", "base 4.0"], True, True)
    assert (lock("app").text, abisolve("check", "requirements.txt").code) == (text, 0)


def test_each_trial_has_a_line_unless_it_is_quiet(index, lock):
    index.add(*history("base", 3, 2), app())
    lines = lock("app", "--verify").err.splitlines()
    assert lines[0].startswith("trial of 2 packages: `import app` fails: ImportError: cannot import name 'triu'")
    assert lines[1:3] == ["tried base 2.0: it works", "trial of 2 packages: it works"]
    assert "tri" not in lock("app", "--verify", "-U", "-q").err


@pytest.mark.parametrize(
    ("newest", "request_", "options", "holder"),
    [
        (USES_IT, "app\nbase==2.0", ["--verify"], "base 2.0"),
        ("1 / 0", "app", ["--verify"], "a trial"),
        ("", "app", ["--verify-with", "import app; app.triu"], "the smoke line"),
    ],
)
def test_a_package_that_goes_back_itself_names_its_holder(index, lock, newest, request_, options, holder):
    index.add(*history("base", 2, 1), app(OLD_NAME), app(newest, version="2.0"))
    outcome = lock(request_, *options)
    text = outcome.text
    assert f"moved: app 1.0 (not 2.0), held by {holder}\n" in outcome.err
    assert (f"held by {holder}: not 2.0" in text, lock(request_).text) == (True, text)


def test_an_installed_package_is_dated_and_moves_though_nothing_requires_it(index, install):
    # The two texts differ in size, since Python tells stale bytecode only by that and by whole seconds.
    bases = list(history("base", 6, 3, "new = False", "new = True"))
    user = app(f"{UNSEEN}import base; assert not base.new", ())
    index.add(*bases, user)
    environment = Environment("env", bases[-1], user)
    assert tried(install(environment, "app==1.0", "--verify"))[0] == "base 3.0"
    assert environment.versions == {"app": "1.0", "base": "3.0"}


def test_an_installed_package_that_is_too_old_moves_up(index, install):
    bases = list(history("base", 3, 2, good="", bad=OLD_NAME))
    index.add(*bases, app())
    environment = Environment("env", bases[1], app())
    assert tried(install(environment, "app==1.0", "--verify")) == ["base 3.0"]
    assert environment.error("import app") is None


def test_a_stale_module_costs_no_trial_and_does_not_hide_one_that_can_be_mended(index, lock):
    index.add(*history("base", 6, 4))
    index.add(*history("other", 2, 1, good="ancient = 1"))
    files = {"app/ancient.py": f"{UNSEEN}from other import ancient", "app/late.py": USES_IT}
    index.add(app("", ["base", "other"], files=files))
    outcome = lock("app", "--verify")
    assert (outcome.pins, tried(outcome)) == ({"app": "1.0", "base": "4.0", "other": "2.0"}, ["base 4.0"])
    assert "not settled by the trial: app: app.ancient" in outcome.err


def test_the_line_that_fails_picks_the_suspect(index, lock):
    index.add(*history("base", 2, 1, "class Axes: pass", "Axes = 1"), *history("other", 9, 9))
    index.add(app("import base, other\nclass Subplot(base.Axes): pass", ["other", "base"], year=1))
    assert tried(lock("app", "--verify")) == ["base 1.0"]


def test_a_side_module_for_a_newer_release_than_the_lock_may_have_costs_no_trial(index, lock):
    raises = (
        "extern void *PyExc_ImportError; void PyErr_SetString(void *, const char *);"
        'void *PyInit__late(void) { PyErr_SetString(PyExc_ImportError, "base: binary incompatibility"); return 0; }'
    )
    late = {f"app/_late{SUFFIX}": module("other", code=raises)}
    index.add(*history("base", 5, 5), app("import base", year=6, ext=module(), files=late))
    outcome = lock("app\nbase<5", "--verify")
    assert (outcome.code, "not settled by the trial: app: app/_late" in outcome.err, tried(outcome)) == (0, True, [])


def test_an_error_that_a_lazy_module_swallows_is_sought_among_its_dependencies(index, lock):
    lazy = "def __getattr__(name):\n    import base\n    return base.triu"
    index.add(*history("base", 9, 3), app(lazy))
    outcome = lock("app", "--verify-with", "from app import Thing")
    assert (outcome.pins["base"], tried(outcome)[0], "held by app 1.0" in outcome.err) == ("3.0", "base 3.0", True)


def test_a_name_that_the_provider_has_yet_to_get_takes_its_user_back(index, lock):
    index.add(*history("base", 9, 5, good="", bad=OLD_NAME))
    index.add(*history("app", 12, 6, good="import base", bad=USES_IT, requires=["base"]))
    outcome = lock("app\nbase<6", "--verify")
    assert (outcome.pins, tried(outcome)[:2]) == ({"app": "6.0", "base": "5.0"}, ["app 11.0", "app 6.0"])
    assert "held by base 5.0" in outcome.text
