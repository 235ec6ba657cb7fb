"""Write the table of what the standard library has dropped, by asking interpreters of every minor version since 3.7.

python tools/stdlib_names.py PREFIX/bin/python3.7 PREFIX/bin/python3.8 ...

Include the newest patch of each. Several builds of one version are better than one: a name that any has is not dropped.
Each interpreter runs this file with --list or --ask, so it keeps to the syntax of Python 3.7.
"""

import ast
import importlib
import importlib.util
import json
import pkgutil
import subprocess
import sys
import sysconfig
import tempfile
import types
from pathlib import Path

TABLE = Path(__file__).parents[1] / "src/abisolve/data/standard_library_table.py"
NEVER_IMPORTED = {"antigravity", "this", "idlelib", "turtledemo", "test", "tests"}
# What these hold follows from the C library that an interpreter was built against, so a lacking name proves nothing.
SYSTEM_MODULES = {"errno", "fcntl", "mmap", "os", "posix", "resource", "select", "signal", "socket", "termios"}


def is_public(dotted):
    return not any(
        part.startswith(("_", "xx")) or part in NEVER_IMPORTED or not part.isidentifier() for part in dotted.split(".")
    )


def imported(name):
    try:
        return importlib.import_module(name)
    except Exception:  # for another system, or not built
        return None


def modules(names, prefix=""):
    for name in sorted(filter(is_public, names)):
        module = imported(prefix + name)
        yield prefix + name, module
        below = pkgutil.iter_modules(getattr(module, "__path__", []))
        yield from modules([each.name for each in below], prefix + name + ".")


def borrowed(name, module):
    """The names that a module merely imports for its own use, from anything but its private half or its submodules."""
    found = {key for key, value in vars(module).items() if isinstance(value, types.ModuleType)}
    if (getattr(module, "__file__", None) or "").endswith(".py"):
        for node in ast.walk(ast.parse(Path(module.__file__).read_bytes())):
            if isinstance(node, ast.ImportFrom):
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
                if origin.startswith((name + ".", "_" + name.partition(".")[0])):
                    continue
                for alias in node.names:
                    found.update(dir(imported(origin)) if alias.name == "*" else [alias.asname or alias.name])
    return found - set(getattr(module, "__all__", ()))


def list_names():
    """The public modules and names of the running Python."""
    folders = [sysconfig.get_path("stdlib"), *(folder for folder in sys.path if folder.endswith("lib-dynload"))]
    found = dict(modules({*sys.builtin_module_names, *(each.name for each in pkgutil.iter_modules(folders))}))
    loaded = {name: module for name, module in found.items() if module and name not in SYSTEM_MODULES}
    names = {name: set(dir(module)) - borrowed(name, module) for name, module in loaded.items()}
    words = set().union(*names.values())
    for name, module in loaded.items():
        if "__getattr__" in vars(module):  # it lists nothing, so try every word: collections.Mapping is in abc
            names[name] |= {word for word in words - set(dir(module)) if hasattr(module, word)}
    return [*found, *(f"{name}.{key}" for name in names for key in names[name] if key.isidentifier() and key[0] != "_")]


def lacks(dotted):
    """Whether the running Python surely lacks a name. Nothing is sure below a module that does not import."""
    parent, _, name = dotted.rpartition(".")
    if parent:
        module = imported(parent)
        if module is None:
            return lacks(parent)
        if hasattr(module, name):
            return False
        if not hasattr(module, "__path__"):
            return True
    return importlib.util.find_spec(dotted) is None


def ask(python, mode, names=()):
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")  # not stdout, where an import may print
        command = [python, "-I", "-S", "-B", "-W", "ignore", __file__, mode, str(answer)]
        subprocess.run(command, input=json.dumps(sorted(names)), text=True, check=True)
        minor, found = json.loads(answer.read_text())
    return minor, set(found)


def write_table(pythons):
    import textwrap

    import stdlibs

    listed = [ask(python, "--list") for python in pythons]
    minors = sorted({minor for minor, _ in listed})
    assert minors == list(range(7, minors[-1] + 1)), f"a version is missing among {minors}"
    known = {minor: set(filter(is_public, stdlibs.stdlib_module_names(f"3.{minor}"))) for minor in minors}
    names = set().union(*known.values(), *(found for _, found in listed))
    last = dict.fromkeys(names, 0)  # the last version that has each
    for python in pythons:
        minor, lacking = ask(python, "--ask", names)
        for name in names:
            top = name.partition(".")[0]
            is_not_built = top in lacking and top in known[minor]
            if name not in lacking or is_not_built:
                last[name] = max(last[name], minor)
    rows = {}
    for name in sorted(names):
        parent, _, word = name.rpartition(".")
        if 0 < last[name] < last.get(parent, minors[-1]):
            rows.setdefault((last[name] + 1, parent), []).append(word)
    lines = [
        f"3.{minor} {parent or '-'} {part}\n"
        for (minor, parent), words in sorted(rows.items())
        for part in textwrap.wrap(" ".join(words), 112 - len(parent))
    ]
    TABLE.write_text(
        f'"""What Python 3.8 to 3.{minors[-1]} dropped. Written by tools/stdlib_names.py: do not edit."""\n\n'
        "# The version, the module (- for the top level), and the names that it lost.\n"
        f'TABLE = """\\\n{"".join(lines)}"""\n'
    )


if __name__ == "__main__":
    if sys.argv[1] in ("--list", "--ask"):
        result = list_names() if sys.argv[1] == "--list" else list(filter(lacks, json.load(sys.stdin)))
        Path(sys.argv[2]).write_text(json.dumps([sys.version_info[1], result]))
    else:
        write_table(sys.argv[1:])
