"""The script of a trial's child process. It imports one package and loads its objects, or runs the user's smoke line.

The environment's interpreter runs this file as a script, so it uses the standard library alone, as of Python 3.6.
It reads a job from its first argument, and writes a line of JSON for each step to its second. A crash adds the
Python stack there, as plain text.

Each object is loaded in a separate fork. Only Linux can fork safely after an import, so elsewhere the script stops at
the first object that it has had to load.
"""

import ast
import builtins
import ctypes
import faulthandler
import importlib
import json
import linecache
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

# As glibc, musl and dyld say it. Windows names the module that was asked for, and never the DLL that is absent.
_ABSENT_LIBRARY = re.compile(
    r"(\S+): cannot open shared object|Error loading shared library (\S+): No such file|Library not loaded: (\S+)"
)
DLL_FAILURE = re.compile(r"DLL load failed|Could not find module '.*' \(or one of|\[WinError (?:126|127|182|193)\]")
PROCESSOR = re.compile(r"_(?:avx|sse|fma|neon|sve|generic|baseline)\w*(?=\.[^/]*$)", re.IGNORECASE)
ABI_FAULT = re.compile(
    r"undefined symbol|cannot open shared object|version `\S+' not found|invalid ELF|cannot enable executable stack|"
    r"Error relocating |Error loading shared library |"  # musl
    r"Library not loaded: |[Ss]ymbol not found|incompatible architecture|not a mach-o file|no suitable image found|"
    rf"{DLL_FAILURE.pattern}|"
    r"binary incompatibility|_ARRAY_API|multiarray failed to import|compiled with different CUDA|"
    r"operator \S+ does not exist|does not export expected C |compiled against (?:ABI|API) version"
)
_NOT_IMPORTED = re.compile(r"ImportError: cannot import name '(\w+)' from '([\w.]+)'")
_NAME_ERRORS = (AttributeError, ModuleNotFoundError, NameError, SyntaxError, TypeError)
_REFUSALS = (RuntimeError, ValueError, Exception)  # as code raises them for a version that it does not support
_FILE_EVENTS = {"open", "os.remove", "os.rename", "shutil.rmtree"}
_NETWORK_EVENTS = {"socket.connect", "socket.sendto", "webbrowser.open"}
_CALLS_FOLLOWED = 3  # how deep, from a script's entry point
_LINES_READ = 3  # the last of a traceback; the very last may be the standard library's
_NO_DIALOGS = 0x8003  # Windows would wait for a click after a crash, or for a DLL that it cannot load


def absent_library(error: str) -> "str | None":
    """The file name of the library that a loader says it has not found."""
    match = _ABSENT_LIBRARY.search(error)
    return "".join(match.groups("")).strip("'\"").rpartition("/")[2] if match else None


def real_path(path: str) -> str:
    """One spelling for all the paths of a file, with forward slashes."""
    return os.path.normcase(os.path.realpath(path)).replace(os.sep, "/")


def _text(error: BaseException) -> str:
    kind = type(error)
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"
    try:
        return f"{name}: {error}"[:8000]
    except Exception:
        return name


def _home(value: Any) -> object:
    """The name of the module that a value is, or comes from. A lazy object is not asked, since that would load it."""
    kind = type(value)
    try:
        if issubclass(kind, ModuleType):
            return object.__getattribute__(value, "__dict__").get("__name__")
        return (value if issubclass(kind, (type, FunctionType)) else kind).__module__
    except Exception:
        return None


def _uncovered(error: BaseException) -> BaseException:
    """The AttributeError that `cannot import name` hides, if a lazy module such as celery met it on the way there."""
    match = _NOT_IMPORTED.match(_text(error))
    if match and match[2] in sys.modules:
        try:
            getattr(sys.modules[match[2]], match[1])
        except BaseException as hidden:
            if isinstance(hidden, AttributeError) and match[1] not in _text(hidden) and _has_frames(hidden):
                return hidden
    return error


def _has_frames(error: BaseException) -> bool:
    """Whether an error has passed through more than a `__getattr__`."""
    step = error.__traceback__
    return bool(step and step.tb_next and step.tb_next.tb_next)


def _described(outermost: BaseException) -> "dict[str, Any]":
    """An exception as the fields of an outcome. Its text is the loader's innermost error, or else the outermost."""
    chain: list[BaseException] = []
    outermost = _uncovered(outermost)
    error: BaseException | None = outermost
    while error is not None and len(chain) < 20:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    frames, lines, absent = [], [], None
    named: list[object] = []
    for error in chain:
        step = error.__traceback__
        while step is not None:
            frames.append(step.tb_frame.f_globals)
            lines.append((step.tb_frame.f_code.co_filename, step.tb_lineno or 0))
            step = step.tb_next
        if isinstance(error, ImportError):
            named.append(error.name)
        if isinstance(error, ModuleNotFoundError):
            absent = error.name
        if isinstance(error, AttributeError):
            owner = getattr(error, "obj", None)
            named += [] if owner is None else [_home(owner)]
    texts = [_text(error) for error in chain]
    spelled = [(frames[-n], linecache.getline(*lines[-n])) for n in range(1, min(len(lines), _LINES_READ) + 1)]
    return {
        "error": next((text for text in reversed(texts) if ABI_FAULT.search(text)), texts[0]),
        "outermost": texts[0],
        "frames": [frame["__name__"] for frame in reversed(frames) if isinstance(frame.get("__name__"), str)],
        "used": sorted({str(_home(value)) for frame in frames[-1:] for value in list(frame.values())}),
        "on_the_line": [str(_home(frame.get(word))) for frame, line in spelled for word in re.findall(r"\w+", line)],
        "named": [name for name in named if isinstance(name, str)],
        "absent": absent,
        "is_plain": isinstance(outermost, (*_NAME_ERRORS, ImportError)) or type(outermost) in _REFUSALS,
        "is_about_a_name": any(isinstance(error, _NAME_ERRORS) for error in chain)
        or any("cannot import name" in text for text in texts),
    }


def _imported(subject: str, commands: "dict[str, str | None] | None" = None) -> "dict[str, Any]":
    """Import a module, or load an entry point such as `flask.cli:main`, and describe the error if that fails."""
    name, _, attributes = subject.partition(":")
    try:
        found = importlib.import_module(name)
        for attribute in filter(None, attributes.split(".")):
            found = getattr(found, attribute)
    except BaseException as error:
        return _described(error)
    rehearsal = _Rehearsal(commands or {})
    try:
        rehearsal.start(found if attributes else None, _CALLS_FOLLOWED)
    except BaseException as error:
        failure = _described(error)
        if rehearsal.is_exact or failure["is_about_a_name"]:
            return {**failure, "is_inexact": not rehearsal.is_exact}
    return {}


class _Rehearsal:
    """The start of a script, without its work.

    Of a function only the imports are run, since many a `main` imports the real program: those that come before its
    first branch, with those of the functions that it calls. A command of click or typer is asked for its help.
    """

    def __init__(self, commands: "dict[str, str | None]") -> None:
        self._commands = commands
        self.is_exact = True  # no statement has been passed over, so the real script would come as far
        self._is_over = False  # a statement that was passed over sets an attribute or an item, as a shim does

    def start(self, program: Any, depth: int) -> None:
        """Rehearse a call with no arguments."""
        scope = _scope_of(program) if depth else None
        if scope:
            self._go_through(scope.definition.body, scope, depth)
        elif self.is_exact and _only_prints_its_help(program, self._commands):
            sys.argv[1:] = ["--help"]
            try:
                with suppress(SystemExit):
                    program()
            finally:
                del sys.argv[1:]

    def _go_through(self, statements: "Iterable[ast.stmt]", scope: "_Scope", depth: int) -> bool:
        """Rehearse some statements. Say whether the one after them is reached."""
        for statement in statements:
            if self._is_over:
                return False
            if isinstance(statement, (ast.Import, ast.ImportFrom)) and scope.uses(statement):
                scope.run(statement)
            elif isinstance(statement, ast.Try):
                try:
                    if not self._go_through(statement.body, scope, depth):
                        return False
                except BaseException as error:
                    if any(scope.catches(handler.type, error) for handler in statement.handlers):
                        return False
                    raise
                self.is_exact &= not (statement.orelse or statement.finalbody)
            elif isinstance(statement, (ast.Expr, ast.Assign, ast.Return)):
                self._follow(statement.value, scope, depth)
                targets = statement.targets if isinstance(statement, ast.Assign) else []
                self.is_exact &= not targets
                self._is_over |= any(isinstance(target, (ast.Attribute, ast.Subscript)) for target in targets)
                if isinstance(statement, ast.Return):
                    return False
            else:
                return False
        return True

    def _follow(self, node: "ast.expr | None", scope: "_Scope", depth: int) -> None:
        """Rehearse the calls of an expression such as `sys.exit(run())`."""
        if isinstance(node, ast.Call):
            for argument in node.args:
                self._follow(argument, scope, depth)
            self.is_exact &= not (node.args or node.keywords)
            self.start(scope.value(node.func), depth - 1)
            self.is_exact = False


class _Scope:
    """The names of a function that is rehearsed."""

    def __init__(self, definition: ast.FunctionDef, filename: str, module: "dict[str, Any]") -> None:
        self.definition, self._filename, self._globals = definition, filename, module
        names = [node for node in ast.walk(definition) if isinstance(node, ast.Name)]
        self._used = {node.id for node in names}
        self._locals: dict[str, Any] = {node.id: None for node in names if isinstance(node.ctx, ast.Store)}
        self._locals.update((node.arg, None) for node in ast.walk(definition.args) if isinstance(node, ast.arg))

    def uses(self, statement: "ast.Import | ast.ImportFrom") -> bool:
        """Whether the function uses what it imports. If not, the import may itself be the program."""
        return any((name.asname or name.name.partition(".")[0]) in self._used for name in statement.names)

    def run(self, statement: "ast.stmt") -> None:
        module = ast.parse("")
        module.body = [statement]
        exec(compile(module, self._filename, "exec"), self._globals, self._locals)

    def value(self, node: "ast.expr | None") -> Any:
        """What a plain name stands for, or the attribute of a module. None for any other expression."""
        if isinstance(node, ast.Attribute):
            owner = self.value(node.value)
            return vars(owner).get(node.attr) if type(owner) is ModuleType else None
        return {**vars(builtins), **self._globals, **self._locals}.get(node.id) if isinstance(node, ast.Name) else None

    def catches(self, kinds: "ast.expr | None", error: BaseException) -> bool:
        """Whether an `except` clause may catch an error."""
        if isinstance(kinds, ast.Tuple):
            return any(self.catches(kind, error) for kind in kinds.elts)
        kind = self.value(kinds)
        return not isinstance(kind, type) or isinstance(error, kind)


def _scope_of(function: Any) -> "_Scope | None":
    """The scope of a plain function at the top of a module. One that mypyc has compiled has its source beside it."""
    if type(function) is FunctionType:
        module, filename, line = function.__globals__, function.__code__.co_filename, function.__code__.co_firstlineno
    elif type(function) is BuiltinFunctionType:
        module, line = getattr(sys.modules.get(function.__module__), "__dict__", {}), None
        filename = re.sub(r"(\.[^./\\]+)+$", ".py", module.get("__file__") or "")
    else:
        return None
    for node in ast.parse("".join(linecache.getlines(filename))).body:
        if isinstance(node, ast.FunctionDef) and (node.lineno == line if line else node.name == function.__name__):
            is_lazy = any(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in ast.walk(node))
            return None if is_lazy or node.decorator_list else _Scope(node, filename, module)
    return None


def _only_prints_its_help(program: Any, commands: "dict[str, str | None]") -> bool:
    """Whether something is of one of the classes of `commands`, and does not hand `--help` on to its own code."""
    for kind in type(program).__mro__:
        name = f"{kind.__module__}.{kind.__name__}"
        if name in commands:
            convert = commands[name]
            command = getattr(sys.modules[kind.__module__], convert)(program) if convert else program
            return not command.context_settings.get("ignore_unknown_options")
    return False


def _executed(code: str) -> "dict[str, Any]":
    """Run the user's smoke line, and describe the error if that fails."""
    try:
        exec(compile(code, "<smoke line>", "exec"), {"__name__": "__main__"})
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            return _described(error)
    return {}


def _opened(path: str, libraries: "dict[str, str]", depth: int = 0) -> "dict[str, Any]":
    """Open a shared object, and describe the error if that fails.

    Opened directly, it lacks the search path of whatever loads it in real use, so what it misses is opened first from
    `libraries`.
    """
    while True:
        try:
            ctypes.CDLL(os.path.normpath(path), getattr(os, "RTLD_NOW", 0))
            return {}
        except OSError as error:
            if _search_beside(libraries.values()):
                return _opened(path, {})
            needed = libraries.pop(absent_library(str(error)) or "", None)
            if needed is None or depth > 20 or _opened(needed, libraries, depth + 1):
                return _described(error)


def _search_beside(libraries: "Iterable[str]") -> bool:
    """Have Windows, which does not say what it misses, search the folders of these libraries. Say whether it will."""
    if sys.platform == "win32":
        folders = {os.path.dirname(os.path.normpath(path)) for path in libraries}
        return bool([os.add_dll_directory(folder) for folder in sorted(folders) if os.path.isdir(folder)])
    return False


def _load(path: str, module: "str | None", libraries: "dict[str, str]", named: "dict[str, str]") -> "dict[str, Any]":
    """Import an object if it is a module, or else open it, and describe the error if that fails.

    `named` are the libraries that the package's code opens, on its way to the modules that need them.
    """
    failure = _imported(module) if module else {"error": "not a module"}
    if module and DLL_FAILURE.search(failure.get("error", "")) and _search_beside(named.values()):
        failure = _imported(module)
    while module and absent_library(failure.get("error", "")) in named:
        failure = _opened(named.pop(str(absent_library(failure["error"]))), libraries) or _imported(module)
    # A module may well fail in its Python code, for want of an optional dependency.
    return _opened(path, libraries) if failure and not ABI_FAULT.search(failure["error"]) else failure


def _mapped() -> "list[str]":
    """The `real_path` of each shared object that this process has loaded."""
    if sys.platform == "win32":
        modules, size, name = (ctypes.c_void_p * 4096)(), ctypes.c_ulong(), ctypes.create_unicode_buffer(32768)
        kernel = ctypes.WinDLL("kernel32")
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
        handles = map(ctypes.c_void_p, filter(None, modules))
        paths = {name.value for handle in handles if kernel.GetModuleFileNameW(handle, name, len(name))}
    elif sys.platform == "darwin":
        system = ctypes.CDLL(None)
        system._dyld_get_image_name.restype = ctypes.c_char_p
        names = map(system._dyld_get_image_name, range(system._dyld_image_count()))
        paths = {os.fsdecode(name) for name in names if name}
    else:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            paths = {line.split(None, 5)[-1].strip() for line in maps if ".so" in line}
    return sorted(map(real_path, paths))


def _has_loaded_variant(path: str) -> bool:
    """Whether the package has loaded a build of this module for another processor. Both would bind the same types."""
    module = real_path(path)
    return any(other != module and PROCESSOR.sub("", other) == PROCESSOR.sub("", module) for other in _mapped())


class _ImportReporter:
    """An import hook that finds nothing. It reports each top-level module at once, since the process may die of it."""

    def __init__(self, tell: "Callable[..., None]") -> None:
        self._tell = tell

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if "." not in name:
            self._tell(importing=name)


def _has_effect(event: str, arguments: "tuple[Any, ...]") -> bool:
    """Whether an audit event reaches for the network, or changes a file of the environment other than bytecode."""
    if event == "socket.getaddrinfo":  # no server is asked for an address, as ansible gives one
        return not re.fullmatch(r"None|localhost|[\d.:]*", str(arguments[0]))
    if event not in _FILE_EVENTS or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return event in _NETWORK_EVENTS
    paths = [os.fsdecode(path) for path in arguments[:2] if isinstance(path, (str, bytes, os.PathLike))]
    # A file may be a link into the user's environment, so only its folder is resolved.
    folders = [real_path(os.path.dirname(path)) + "/" for path in paths if "__pycache__" not in path]
    return any(folder.startswith(real_path(sys.prefix) + "/") for folder in folders)


def _silence_crashes() -> None:
    """Let a crash leave no core file, and open no dialog."""
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(_NO_DIALOGS)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _limit_time(seconds: int) -> None:
    """Have this process ended after a while, or never if that is 0. On Windows the parent alone keeps the time."""
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)


def _parent(entry: "tuple[str, str | None]") -> str:
    """The package that is imported on the way to an object, if that is a module."""
    return (entry[1] or "").rpartition(".")[0]


def main(job: "dict[str, Any]", results: Any) -> None:
    """Carry out an `ImportJob`, write each outcome to `results`, and exit."""
    reporting_pid, is_guarded, was_stopped = os.getpid(), False, False

    def tell(**outcome: object) -> None:
        if os.getpid() == reporting_pid:  # and not a process that a package has forked
            print(json.dumps(outcome), file=results, flush=True)

    def load(path: str, module: "str | None") -> None:
        _limit_time(job["seconds"])
        failure = _load(path, None if _has_loaded_variant(path) else module, job["libraries"], job["named"])
        tell(ended=path, mapped=_mapped(), module=module if module in sys.modules else None, **failure)

    def in_a_fork(work: "Callable[..., object]", *arguments: object) -> int:
        """Call a function in a fork, and give its exit code, which is 0 only if the function returns a true value."""
        nonlocal reporting_pid
        child = os.fork()
        if child == 0:
            reporting_pid = os.getpid()
            os._exit(0 if work(*arguments) else 1)
        status = os.waitpid(child, 0)[1]
        print(file=results, flush=True)  # a crash may have left half a line
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def load_each(parent: str, objects: "Iterable[tuple[str, str | None]]") -> bool:
        """Import a package once, and load each of its objects in a fork. Say whether the package imports."""
        _limit_time(job["seconds"])
        if parent and _imported(parent):
            return False
        _limit_time(0)
        for path, module in objects:
            tell(started=path)
            tell(status=in_a_fork(load, path, module))
        return True

    def audit(event: str, arguments: "tuple[Any, ...]") -> None:
        nonlocal was_stopped
        if event == "ctypes.dlopen" and arguments[0]:
            tell(opening=os.fsdecode(arguments[0]))
        elif is_guarded and _has_effect(event, arguments):
            was_stopped = True
            raise PermissionError(f"a trial does not allow {event} here")

    _silence_crashes()
    faulthandler.enable(results, all_threads=False)
    sys.meta_path.insert(0, _ImportReporter(tell))
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(audit)
    elif "pycache_prefix" in sys._xoptions:  # both came with Python 3.8
        sys.dont_write_bytecode = True
    del sys.argv[1:]
    for name in job["first"]:
        _limit_time(job["seconds"])
        _imported(name)
    failed: tuple[str, ...] = ()
    for name in job["modules"]:
        if not (job["is_survey"] and name.startswith(failed)):
            _limit_time(job["seconds"])
            tell(started=name)
            is_guarded, was_stopped = job["is_survey"], False
            failure = _imported(name, job["commands"])
            is_skipped = job["is_survey"] and name != job["modules"][-1]  # the last has all the libraries
            tell(ended=name, mapped=[] if is_skipped else _mapped(), was_stopped=was_stopped, **failure)
            failed += (f"{name}.",) if failure else ()
    if job["code"] is not None:
        _limit_time(job["seconds"])
        sys.path += job["folders"]  # last, since a project's built wheel serves better than its sources
        sys.dont_write_bytecode |= bool(job["folders"])
        tell(started=job["subject"])
        tell(ended=job["subject"], **_executed(job["code"]), mapped=_mapped())
    _limit_time(0)
    if sys.platform == "linux":
        for parent, group in groupby(sorted(job["objects"], key=_parent), _parent):
            objects = list(group)
            if in_a_fork(load_each, parent, objects):
                load_each("", objects)
    else:
        mapped, absent = set(_mapped()), []
        for path, module in job["objects"]:
            if real_path(path) in mapped and (module is None or module in sys.modules):
                tell(ended=path)
            else:
                absent.append((path, module))
        for path, module in absent[:1]:
            tell(started=path)
            load(path, module)
    tell(done=True)
    os._exit(0)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as given, open(sys.argv[2], "a", encoding="utf-8") as written:
        main(json.load(given), written)
