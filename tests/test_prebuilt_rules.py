"""`[[prebuilt]]` in rules files. Nothing here makes a request."""

from pathlib import Path

import pytest

from abisolve import InputError
from abisolve.data.rules_file import load_rules


def rules_with(text):
    Path("rules.toml").write_text(f"format = 1\n[[prebuilt]]\n{text}\n")
    return load_rules(["rules.toml"])


def test_a_users_rule_replaces_the_shipped_one_for_its_projects_alone():
    rules = rules_with('projects = ["Torch_Scatter"]\npage = "pages/{torch}.html"')
    assert [rule.page for rule in rules.prebuilt("torch-scatter")] == [f"{Path.cwd().as_uri()}/pages/{{torch}}.html"]
    assert [rule.is_shipped for rule in rules.prebuilt("torch-sparse")] == [True]
    assert [rule.is_shipped for rule in rules.prebuilt("torch-scatter", "astral")] == [True]
    assert rules.prebuilt("detectron2") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('projects = ["a"]', "has no 'page'"),
        ('page = "x"', "has no 'projects'"),
        ('projects = ["a"]\npage = "x/{cuda}"', "unknown field {cuda}"),
        ('projects = ["a"]\npage = "x/{torch.major}"', "unknown field {"),
        ('projects = ["a"]\npage = "ftp://x/"', "http or https"),
        ('projects = ["*"]\npage = "x"', "'*' is none"),
    ],
)
def test_a_malformed_rule_is_refused_with_its_place(text, cause):
    with pytest.raises(InputError, match=r"rules.toml: \[\[prebuilt\]\] number 1") as caught:
        rules_with(text)
    assert cause in str(caught.value)
