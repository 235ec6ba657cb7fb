"""The half of names.py that runs in a stack's own Python, and really imports: `python names_child.py JOB`."""

import _imp
import hashlib
import importlib
import json
import marshal
import os
import re
import signal
import sys
import time
import traceback
import types
import warnings
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path

JOB = json.loads(Path(sys.argv[1]).read_text())
compile_source = SourceFileLoader.source_to_code


def compile_once(loader, data, path, *rest, **options):
    """Keep bytecode by the source's hash, since stacks share most of their files and must not be written to."""
    file = Path(JOB["bytecode"], hashlib.sha1(sys.version.encode() + bytes(data)).hexdigest())
    with suppress(OSError, EOFError, ValueError):
        code = marshal.loads(file.read_bytes())
        _imp._fix_co_filename(code, str(path))
        return code
    code = compile_source(loader, data, path, *rest, **options)
    file.write_bytes(marshal.dumps(code))
    return code


def stay_inside(event, _):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "os.exec"):
        raise OSError("not in this benchmark")


def look_up(name):
    """Take `a.b.c` as the statements `import a.b.c`, `from a.b import c` or `a.b.c` would."""
    parts = name.split(".")
    found = importlib.import_module(parts[0])
    for count, part in enumerate(parts[1:], 2):
        try:
            found = getattr(found, part)
        except AttributeError:
            found = importlib.import_module(".".join(parts[:count]))


def failure(function, *arguments):
    """What a call raises, and in which file. None if it works."""
    signal.alarm(300)
    try:
        function(*arguments)
    except BaseException as error:
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        place = next((file for file in reversed(files) if "site-packages" in file), "").rpartition("site-packages/")[2]
        return f"{type(error).__name__}: {str(error)[:200]} [{place}]"
    finally:
        signal.alarm(0)


def names_of(module):
    """Its variables, and those of the names that it lists or quotes which it answers to within a second."""
    variables = dict(vars(module))
    getter = variables.get("__getattr__") or getattr(type(module), "__getattr__", None)
    found, likely, end = set(variables), set(), time.process_time() + 1
    if getter or type(module) is not types.ModuleType:
        for file in (variables.get("__file__"), getattr(getattr(getter, "__code__", None), "co_filename", None)):
            with suppress(Exception):
                likely.update(re.findall(r"""(\w+)["']""", Path(file).read_text()))
        with suppress(Exception):
            likely.update(dir(module), variables.get("__all__", ()))
        if failure(getattr, module, "no_such_name_at_all"):
            asked = (name for name in sorted(likely - found, key=hash) if time.process_time() < end)
            found.update(name for name in asked if not failure(getattr, module, name))
    return sorted(name for name in found if isinstance(name, str) and name.isidentifier())


def main():
    SourceFileLoader.source_to_code = compile_once
    sys.addaudithook(stay_inside)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("out of time"))
    warnings.simplefilter("ignore")
    del sys.argv[1:], sys.path[0]
    answer = {"imports": {name: failure(importlib.import_module, name) for name in JOB.get("imports", ())}}
    answer["names"] = {name: failure(look_up, name) for name in JOB.get("names", ())}
    for modules in JOB.get("explore", ()):
        end = time.process_time() + 3
        for name in modules:
            if time.process_time() < end:
                failure(importlib.import_module, name)
    answer["modules"], end = {}, time.process_time() + 15
    for name, module in sorted(sys.modules.copy().items(), key=lambda item: item[0].count(".")):
        if name.partition(".")[0] in JOB.get("tops", ()):
            with suppress(BaseException):
                answer["modules"][name] = names_of(module) if time.process_time() < end else sorted(vars(module))
    Path(JOB["answer"]).write_text(json.dumps(answer))
    os._exit(0)


main()
