"""What `--code` reads, and how the option reaches a lock, its header and its check."""

import ast
import json
import os
import shlex
from pathlib import Path

import pytest

import abisolve as api
from abisolve.files.inputs import user_code
from abisolve.files.inputs.notebook import plain_python
from abisolve.files.inputs.user_code import read_user_code
from abisolve.model.facts import MAX_SOURCE_BYTES
from abisolve.operations import new_lock
from kit.environments import Environment
from kit.wheels import wheel

LEFT_OUT = "left out of --code: src/stats.ipynb is in 'R'"


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def notebook(*cells, language="python", outputs=()):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": outputs} for cell in cells]
    prose = {"cell_type": "markdown", "source": "import prose"}
    return json.dumps({"nbformat": 4, "metadata": {"kernelspec": {"language": language}}, "cells": [prose, *code]})


def statements(source):
    return ast.unparse(ast.parse(source))


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%matplotlib inline\nimport a", "pass\nimport a"),
        ("!pip install 'a(\\\n  b\nimport a", "pass\nimport a"),
        ("if x:\n    !echo it's (\nimport a", "if x:\n    pass\nimport a"),
        ("a.b?\n??a.c\na.*d*?\na.e??", "pass\npass\npass\npass"),
        ("files = !ls\nx, y = %sx ls", "files = None\nx, y = None"),
        ("pip install a\ncd ..\nls -l\ncd /tmp", "pass\npass\npass\npass"),
        ("%time from a import b", "from a import b"),
        ("%timeit -n 3 f()", "pass"),
        ("%%time\nimport a", "pass\nimport a"),
        ("\n%%capture out --no-stderr\n!ls\nimport a", "pass\npass\nimport a"),
        ("%%bash\nimport a\necho (", ""),
        ("#@title Set up\n%%capture\n%%writefile x.py\nimport a", "pass"),
        ("  import a\r\n  if a:\r\n    !ls\r\n", "import a\nif a:\n    pass"),
    ],
)
def test_what_only_ipython_understands_is_taken_out(cell, python):
    assert statements(plain_python(cell)) == statements(python)


@pytest.mark.parametrize(
    "cell",
    [
        "x = ('%s'\n     % a.b)",
        "x = [a\n  != b]",
        "x = a \\\n  % b",
        "text = '''\n%%bash\n!ls (\nwhy?\n'''",
        "x = 1  # why? (\ny = '#(' + \"'''\" + ''",
        "x %= 2\nx != 3\nx == 4 % 2",
        "run = 1\nrun if a else b\ncat - 1\nls /= 2\nrm (1)",
    ],
)
def test_python_that_looks_like_a_magic_stays(cell):
    assert plain_python(cell) == cell + "\n"


def test_a_notebook_is_its_code_cells_whatever_its_outputs():
    outputs = [{"data": {"image/png": "A" * MAX_SOURCE_BYTES}}]
    write({"a.ipynb": "\ufeff" + notebook("import a", "f(", "from b import c", outputs=outputs)})
    code = read_user_code(["a.ipynb"])
    assert statements(code.sources["a.ipynb"]) == "import a\nfrom b import c"
    assert [notice.values for notice in code.notices] == [
        (("why", "a.ipynb, cell 3 leaves a bracket or a string open"),)
    ]


def test_a_notebook_of_format_3():
    def old(language):
        cells = [{"cell_type": "heading"}, {"cell_type": "code", "language": language, "input": ["import a\n", "a.b"]}]
        return json.dumps({"nbformat": 3, "metadata": {"name": ""}, "worksheets": [{"cells": cells}]})

    write({"a.ipynb": old("python"), "b.ipynb": old("julia")})
    code = read_user_code(["."])
    assert {name: statements(source) for name, source in code.sources.items()} == {"a.ipynb": "import a\na.b"}
    assert len(code.notices) == 1


@pytest.mark.parametrize(
    "data",
    [
        "#\r\nx = 'é'\r\n".encode("utf-8-sig"),
        "# -*- coding: latin-1 -*-\rx = 'é'\r".encode("latin-1"),
        "# coding: utf-8\nx = 'é'\n".encode(),
        "#\r\nx = 'é'\r\n".encode("utf-16"),
    ],
)
def test_a_script_becomes_plain_utf_8(data):
    write({"a.py": data})
    assert read_user_code(["a.py"]).sources == {"a.py": "#\nx = 'é'\n".encode()}


def test_a_folder_is_searched_for_the_users_code_alone():
    wanted = ["a.py", "pkg/build/__init__.py", "sub/B.PY"]
    others = [".tox/x.py", "._a.py", "sub/.ipynb_checkpoints/x.ipynb", "node_modules/x.py", "build/lib/x.py", "x.txt"]
    others += ["e/pyvenv.cfg", "e/bin/x.py", "c/conda-meta/history", "c/x.py", "lib/site-packages/x.py"]
    write(dict.fromkeys([*wanted, *others], "import a"))
    os.symlink(".", "sub/circle")
    assert list(read_user_code([Path.cwd(), "./sub/../a.py"]).sources) == wanted
    assert list(read_user_code([".tox", "build"]).sources) == [".tox/x.py", "build/lib/x.py"]


def test_a_script_needs_no_suffix():
    write({"train": "#!/usr/bin/env python3\nimport a"})
    assert list(read_user_code(["train"]).sources) == ["train"]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "nope.py", "--code: there is no file or folder 'nope.py'"),
        ({}, "", "--code: there is no file or folder ''"),
        ({"d/x.txt": ""}, "d", "--code: d has no Python code"),
        ({"d/a.ipynb": ""}, "d", "d has no Python code: d/a.ipynb is not a notebook"),
        ({"x.txt": "numpy"}, "x.txt", "x.txt is neither a Python script nor a notebook"),
        ({"a.ipynb": '{\n"cells": [\n<<<<<<<'}, "a.ipynb", "a.ipynb is not a notebook: Expecting value: line 3"),
        ({"a.ipynb": "3"}, "a.ipynb", "a.ipynb is not a notebook: it has no list of cells"),
        ({"a.ipynb": '{"cells": [{"cell_type": "code", "source": [1]}]}'}, "a.ipynb", "a.ipynb, cell 1: it lacks"),
        ({"a.ipynb": notebook("library(a)", language="R")}, "a.ipynb", "no notebook in Python among a.ipynb"),
        ({"a.py": "#" * 101}, "a.py", "a.py is larger than the limit"),
        ({"a.ipynb": notebook("#" * 101)}, "a.ipynb", "the code in a.ipynb is larger than the limit"),
    ],
)
def test_bad_input_is_an_error(refused, monkeypatch, files, path, message):
    monkeypatch.setattr(user_code, "MAX_SOURCE_BYTES", 100)
    write(files)
    assert message in refused(2, "demo", "--code", path)


def test_a_broken_file_in_a_folder_gets_a_notice():
    write({"a.py": "", "b.ipynb": ""})
    os.symlink("nowhere", "c.py")
    first, second = (dict(notice.values)["why"] for notice in read_user_code(["."]).notices)
    assert (first.partition(":")[0], second) == ("b.ipynb is not a notebook", "c.py is not a regular file")


@pytest.fixture
def project(index):
    """Its notebook in R gets a notice, which shows that a command has read the folder."""
    index.add(wheel("demo", "1.0"))
    write({"src/a.py": "import demo", "src/stats.ipynb": notebook(language="R")})


@pytest.mark.parametrize("output", ["requirements.txt", "locks/pylock.toml"])
def test_the_header_gives_the_code_to_check_and_to_the_next_lock(project, lock, abisolve, monkeypatch, output):
    Path("locks").mkdir()
    assert LEFT_OUT in lock("demo", "--code", "./src/", "-q", "-o", output).err
    text = Path(output).read_text()
    command = f"abisolve lock --output-file={output} --code=./src/"
    assert command in text
    for words in (shlex.split(command)[1:], ["lock", "-o", output], ["check", output]):
        assert LEFT_OUT in abisolve(*words).err
        assert Path(output).read_text() == text
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("src")
        assert "left out of --code: stats.ipynb" in abisolve("check", f"../{output}").err

    Path("src").rename("moved")
    for words in (["check", output], ["lock", "-o", output]):
        outcome = abisolve(*words)
        assert (outcome.code, f"{output}: it was locked with --code=./src/" in outcome.err) == (2, True)
        assert abisolve(*words, "--no-code").code == 0
    assert "--code" not in Path(output).read_text()


def test_the_settings_file_the_api_and_an_environment(project, lock, install, abisolve):
    write({"pyproject.toml": '[tool.abisolve]\ncode = ["src"]'})
    assert LEFT_OUT in lock("demo").err
    assert LEFT_OUT not in lock("demo", "--no-code").err
    assert "give --code or --no-code" in lock("demo", "--no-code", "--code=src").err
    environment = Environment("env", wheel("other"))
    assert LEFT_OUT in install(environment, "demo", "-n").out
    assert LEFT_OUT in abisolve("check", "--python", environment.folder).err
    request = api.LockRequest(requirements=["demo"], settings=api.Settings(code=[Path("src")]))
    assert api.lock(request).ignored == (LEFT_OUT,)


def test_the_last_answer_holds_only_for_the_same_code(project, lock, monkeypatch):
    solves, real = [], new_lock.new_lock
    lock("demo", "--code=src")
    monkeypatch.setattr(new_lock, "new_lock", lambda *arguments: solves.append(1) or real(*arguments))

    def is_solved():
        solves.clear()
        assert lock("demo", "--code=src", "--offline").code == 0
        return bool(solves)

    is_solved()
    for change in (
        lambda: write({"src/a.py": "import os"}),
        lambda: write({"src/b/c.py": ""}),
        Path("src/b/c.py").unlink,
    ):
        assert not is_solved()
        change()
        assert is_solved()
