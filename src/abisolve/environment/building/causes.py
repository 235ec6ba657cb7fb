"""The cause of a failed build, picked out of all that the build printed."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from abisolve.data.build_conventions import OTHER_CUDA

# Other versions of what the source is built against may mend `compile`, `header` and `cuda`, and no other kind.
Kind = Literal["compile", "header", "cuda", "module", "tool", "memory", "network", "requirements", "other"]

_LINES_SHOWN = 6
_WIDTH = 300
_MEMORY = re.compile(
    r"Killed signal terminated|(?:error|command): Killed|^Killed$|\d+ Killed\b|virtual memory exhausted|^MemoryError"
    r"|: out of memory|died due to signal 9|signal: 9, SIGKILL|FAILED: \[code=137\]|error C1060"
)
_NETWORK = re.compile(
    r"NewConnectionError|ConnectTimeout|ReadTimeout|Could not resolve host|Failed to connect|urlopen error"
)
# As GCC, Clang and Cython write it; as MSVC and nvcc do; and the errors of nvcc's own programs, linkers and rustc.
_COMPILER = re.compile(
    r"^\S.*?:\d+(?::\d+)?: (?:fatal )?error\b|^\S+\.(?:pyx|pxd|pxi):\d+:\d+: "
    r"|^\S.*?\(\d+(?:,\d+)?\) ?: (?:\w+ )?error\b|^(?:nvcc|ptxas|nvlink) +(?:fatal|error)"
    r"|^\S*(?:cc|\+\+|clang|cc1\w*)(?:-\d+)?: (?:fatal )?error: (?!.*ld returned)"
    r"|\bld(?:\.\w+)?: (?:cannot find|library|error)|undefined reference to|multiple definition of|error LNK\d+"
    r"|^error\[E\d+\]"
)
_QUOTE = re.compile(r"\s*(?:\d* *\||-->)")
# Build systems compile small programs to see what a machine has, and those may fail.
_PROBE = re.compile(r"_configtest|conftest|CMakeTmp|CMakeScratch|flagcheck|\bcheck_\w+\.c|\btmp\w+\.c")
_BUILD_SYSTEM = re.compile(
    r"^CMake Error|^\S*meson\.build:\d+:\d+: ERROR|^configure: error|^error: (?:failed to|rustc)"
)
_ERROR = re.compile(r"(?i)^(?:\S+: )?(?:fatal|error)\b(?: in .*)?:")
# These say only that something else failed.
_ECHO = re.compile(
    r"(?i)command .*(?:failed|non-zero exit)|CalledProcessError|Error compiling objects|CompileError|LinkError"
    r"|subprocess-exited|build stopped|metadata-generation-failed|Failed (?:to build|building)|`cargo .*` failed"
    r"|could not compile|(?:CMake|cmake|build|configuration) .*failed|Failed to (?:compile|build)|ld returned"
)
_HEADER = re.compile(
    r"error: '?([\w./+-]+\.(?:h\w*|cuh))'?(?:: No such file| file not found)"
    r"|open (?:include|source) file:? ['\"]([^'\"]+)"
)
_TOOL = re.compile(
    r"command '[^']+' failed: (?:No such file|Permission)|unable to execute|Visual C\+\+ [\d.]+ or greater is required"
    r"|can't find Rust compiler|Cargo, the Rust package manager|Unknown compiler|No CMAKE_\w+_COMPILER|xcrun: error"
    r"|executable not found|: (?:command )?not found$|cannot execute '?.cc1|CUDA_HOME environment variable is not set"
    r"|No such file or directory: '(?:\S*/)?(?:nvcc|cmake|ninja|make|cargo|swig|git|[cg]\+\+|g?cc)'|ld: cannot find -l"
    r"|unsupported (?:GNU|clang) version|Unsupported gpu architecture"
)


class Cause(NamedTuple):
    """Why a build failed. `subject` is the module or the header that is missing, or the major version of nvcc."""

    kind: Kind
    lines: Sequence[str]
    subject: str = ""


def cause_in(output: str) -> Cause:
    """The cause of a failure. A build that ended without a word gives no lines."""
    # pip frames the output of a build requirement's own build.
    lines = [line.rstrip() for line in output.partition("[end of output]")[0].splitlines() if line.strip()]
    plain = [line.strip() for line in lines]
    if killed := [line for line in plain if _MEMORY.search(line)]:
        return Cause("memory", _cut(killed[:1]))
    last = _exception(lines) or _last_error(plain)
    is_echo = not last or bool(_ECHO.search(last[0]) and not _TOOL.search(last[0]))
    compiler = _compiler_error(lines) if is_echo else []
    earlier = (compiler or _build_system_error(lines) or _tool_error(plain)) if is_echo else []
    if is_echo and not earlier:  # what it said just before is the best that there is
        said = [line for line, bare in zip(lines, plain, strict=True) if not _is_frame(bare)]
        earlier = [line.strip() for line in said[-_LINES_SHOWN:]] if not last else _before(last, lines)
    shown = _cut(earlier or last)
    text = "\n".join(earlier or last)
    if other := re.search(OTHER_CUDA, text):
        return Cause("cuda", shown, other[1] or other[2])
    if header := _HEADER.search(text):
        return Cause("header", shown, header[1] or header[2])
    if module := re.search(r"No module named '(\w+)'", text):
        return Cause("module", shown, module[1])
    if any(map(_TOOL.search, earlier or last)):
        return Cause("tool", shown)
    if compiler:
        return Cause("compile", shown)
    if trouble := next(filter(_NETWORK.search, reversed(plain)), None):
        return Cause("network", shown if _NETWORK.search(text) else [*_cut([trouble]), *shown])
    return Cause("other", shown)


def _exception(lines: Sequence[str]) -> list[str]:
    """The exception that ends the last traceback, with its place in setup.py. Nothing if the build outlived it."""
    starts = [at for at, line in enumerate(lines) if line.lstrip().startswith(("Traceback (most", 'File "'))]
    if not starts:
        return []
    depth = _indent(lines[starts[-1]])
    end = next((at for at in range(starts[-1] + 1, len(lines)) if _indent(lines[at]) < depth), len(lines))
    said = [line.strip() for line in lines[end:]]
    if not said or any(_ERROR.match(line) for line in said[1:]):
        return []
    # setuptools runs a setup.py from a string.
    places = re.findall(r'File "(?:<string>|(?:.*[/\\])?setup\.py)", line (\d+)', "\n".join(lines[:end]))
    return [*said[: _LINES_SHOWN - 1], *(f"(from setup.py, line {number})" for number in places[-1:])]


def _last_error(lines: Sequence[str]) -> list[str]:
    """The last lines that start with `error:`, and the text that goes with them."""
    found = [at for at, line in enumerate(lines) if _ERROR.match(line) and not _COMPILER.search(line)]
    if not found:
        return []
    start = found[-1]
    while start - 1 in found and not _ECHO.search(lines[start]):
        start -= 1
    # meson's log is in a folder that is gone by now.
    return [line for line in lines[start : start + _LINES_SHOWN] if not line.startswith("A full log")]


def _compiler_error(lines: Sequence[str]) -> list[str]:
    """The first error of the compilation that failed, with the source line that the compiler quotes."""
    errors = [at for at, line in enumerate(lines) if _COMPILER.search(line.strip()) and not _PROBE.search(line)]
    if not errors:
        return []
    # An optional extension may have failed before this one was begun.
    begun = [at for at in range(errors[-1]) if re.match(r"\s*building '.*' extension", lines[at])]
    first = next(at for at in errors if at > max(begun, default=-1))
    quoted = [*takewhile(_QUOTE.match, lines[first + 1 : first + 5])]
    return [lines[first].strip(), *quoted]


def _build_system_error(lines: Sequence[str]) -> list[str]:
    """The first error of CMake, meson, configure or cargo, with the lines that are indented below it."""
    for at, line in enumerate(lines):
        if _BUILD_SYSTEM.match(line.strip()):
            rest = (
                n
                for n in range(at + 1, len(lines))
                if _indent(lines[n]) <= _indent(line) and "Caused by" not in lines[n]
            )
            return [said.strip() for said in lines[at : next(rest, len(lines))]]
    return []


def _tool_error(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if _TOOL.search(line)][-1:]


def _before(last: Sequence[str], lines: Sequence[str]) -> list[str]:
    """An error that only names a command, after the last things that the command said."""
    ends = (at for at, line in enumerate(lines) if line.strip() == last[0] or line.lstrip().startswith("Traceback ("))
    end = next(ends, len(lines))
    return [*(line.strip() for line in lines[max(end - 3, 0) : end]), *last[:2]]


def _is_frame(line: str) -> bool:
    return not line.strip("^~") or line.startswith(('File "', "Traceback"))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _cut(lines: Sequence[str]) -> list[str]:
    """The first few lines. A long one, such as a compiler's command, loses its middle."""
    return [line if len(line) <= _WIDTH else f"{line[: _WIDTH - 65]} ... {line[-60:]}" for line in lines[:_LINES_SHOWN]]
