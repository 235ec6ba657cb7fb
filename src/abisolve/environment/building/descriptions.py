"""What the files of an sdist or a source tree state: its requirements, and what its build needs. Nothing is run."""

import configparser
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli
from packaging.requirements import Requirement

from abisolve.facts.extract.setup_script import SetupScript, read_setup_script
from abisolve.formats.archives.byte_source import ByteSource
from abisolve.formats.archives.metadata import MAX_METADATA_BYTES, parse_metadata
from abisolve.formats.archives.sdist import has_recent_metadata, project_metadata, sdist_files, static_metadata
from abisolve.formats.size_limits import check_size
from abisolve.model.errors import CorruptError, disk_errors
from abisolve.model.facts import Metadata
from abisolve.model.filenames import normal_name, parse_version
from abisolve.model.requires_dist import requirement_text
from abisolve.model.stated_source import SourceDescription

_Files = Mapping[str, bytes]
_BUILD_FILES = ("PKG-INFO", "pyproject.toml", "setup.py", "setup.cfg")
_EGG_FILE = re.compile(r"(?:[^/]+/){0,2}?([^/]+)\.egg-info/(PKG-INFO|requires\.txt)")
_VERSION_FILES = ("__init__.py", "version.py", "_version.py", "__version__.py", "__about__.py")
_VERSION = re.compile(rb"""(?m)^(?:__version__|VERSION)\b[^=\n]*= *["']([^"'\n]+)["']""")
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError, CorruptError, configparser.Error)


def describe_sdist(source: ByteSource, filename: str, version: str | None) -> SourceDescription:
    """The description of an sdist. `version` is what an index says of it."""
    files = {}
    for path, size, read in sdist_files(source, filename):
        if path in _BUILD_FILES or _EGG_FILE.fullmatch(path):
            check_size(size, MAX_METADATA_BYTES, f"its {path} is")
            files[path] = read()
    return _describe(files, version, lambda name: version or "0", is_sdist=True)


def describe_folder(folder: Path) -> SourceDescription:
    paths = [*(folder / name for name in _BUILD_FILES), *folder.glob("*.egg-info/*"), *folder.glob("src/*.egg-info/*")]
    with disk_errors(f"cannot read {folder}"):
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()}
        return _describe(files, None, lambda name: _version_in(folder, name), is_sdist=False)


def _describe(
    files: _Files, version: str | None, version_of: Callable[[str], str], is_sdist: bool
) -> SourceDescription:
    """`version_of` gives the likely version of a named project, where only its build would settle that."""
    script = read_setup_script(files["setup.py"]) if "setup.py" in files else SetupScript((), (), {}, False)
    pyproject: dict[str, Any] = {}
    requires: list[str] = []
    with suppress(*_MALFORMED):  # the build says what is wrong
        pyproject = tomli.loads(files.get("pyproject.toml", b"").decode("utf-8-sig"))
        requires += _lines(pyproject.get("build-system", {}).get("requires", []))
        requires += _lines((script.arguments or {}).get("setup_requires", []))
    # In a folder, what a build has left may be older than the files that the user edits.
    stated = binding = static_metadata(files if is_sdist else {**files, "PKG-INFO": b""}, version)
    readers: list[Callable[[], Metadata | None]] = [
        lambda: project_metadata(pyproject["project"], version_of(pyproject["project"]["name"])),
        lambda: _from_setup(script, files.get("setup.cfg", b""), pyproject.get("project", {}), version_of),
    ]
    readers.insert(0 if is_sdist else len(readers), lambda: _from_last_build(files))
    for read in readers:
        with suppress(*_MALFORMED):
            stated = stated or read()
    is_recent = is_sdist and has_recent_metadata(files)
    facts = script.imports, script.sure_imports, script.asks_for_platform
    name = ""
    with suppress(*_MALFORMED):
        name = normal_name(stated.name if stated else ((script.arguments or {}) | pyproject.get("project", {}))["name"])
    return SourceDescription(name, stated, binding is not None, is_recent, tuple(requires), *facts)


def _from_last_build(files: _Files) -> Metadata | None:
    """The metadata that was written on the author's machine. Until 2023, setuptools kept the requirements apart."""
    eggs = sorted(filter(None, map(_EGG_FILE.fullmatch, files)), key=lambda match: len(match[0]))
    metadata = parse_metadata(
        files.get("PKG-INFO") or next((files[egg[0]] for egg in eggs if egg[2] == "PKG-INFO"), b"")
    )
    its_files = [egg for egg in eggs if normal_name(egg[1]) == normal_name(metadata.name)]
    if metadata.requires:
        return metadata
    if listing := next((files[egg[0]] for egg in its_files if egg[2] == "requires.txt"), None):
        sections: dict[str, list[str]] = {"": []}
        section = ""
        for line in _lines(listing.decode()):
            if line.startswith("["):
                sections.setdefault(section := line.strip("[]"), [])
            else:
                sections[section].append(line)
        return _with_sections(metadata, sections)
    # With no egg-info, a PKG-INFO that lists nothing may come from a tool that never lists anything.
    is_silent = not its_files and b"install_requires" in files.get("setup.py", b"") + files.get("setup.cfg", b"")
    return None if is_silent else metadata


def _from_setup(
    script: SetupScript, config: bytes, project: Mapping[str, Any], version_of: Callable[[str], str]
) -> Metadata | None:
    """The metadata in setup.cfg and in the literal arguments of `setup()`, unless code computes the requirements."""
    if script.arguments is None:
        return None
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(config.decode())
    sections = {name: dict(parser[name]) for name in parser.sections()}
    given: dict[str, Any] = {"extras_require": sections.get("options.extras_require", {})}
    given |= sections.get("metadata", {}) | sections.get("options", {}) | script.arguments
    name = project.get("name") or given["name"]
    if not isinstance(name, str) or (project and "install_requires" not in given):
        return None
    version = project.get("version") or given.get("version")
    version = version if version and parse_version(version) else version_of(name)
    lists = {"": _lines(given.get("install_requires", []))}
    for extra, lines in (given["extras_require"] or {}).items():
        with suppress(TypeError):  # whoever asks for an extra that code computes is told that there is none
            lists[extra] = _lines(lines)
    python = project.get("requires-python") or given.get("python_requires")
    return _with_sections(Metadata(name, version, python and str(python), (), ()), lists)


def _lines(value: Any) -> list[str]:
    """The lines of a text or of a list of texts, without comments. Raise TypeError for anything else."""
    text = value if isinstance(value, str) else "\n".join(value)
    return [line for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()) if line]


def _with_sections(metadata: Metadata, sections: Mapping[str, list[str]]) -> Metadata:
    """Metadata with requirements as setuptools groups them, under `extra`, `extra:marker` or `:marker`."""

    def requirements() -> Iterator[str]:
        for section, lines in sections.items():
            extra, _, condition = section.partition(":")
            for requirement in map(Requirement, lines):
                markers = [str(marker) for marker in (requirement.marker, condition) if marker]
                marker = " and ".join(f"({marker})" if len(markers) > 1 else marker for marker in markers)
                requirement.marker = None
                yield requirement_text(str(requirement), (), "", marker, normal_name(extra))

    extras = dict.fromkeys(map(normal_name, (*metadata.extras, *(section.partition(":")[0] for section in sections))))
    return metadata._replace(requires=tuple(requirements()), extras=tuple(filter(None, extras)))


def _version_in(folder: Path, name: str) -> str:
    """The version where projects usually keep it, or else 0. A lock names a source tree by its place, not by this."""
    module = normal_name(name).replace("-", "_")
    paths = (folder / parent / module / file for parent in ("", "src") for file in _VERSION_FILES)
    found = [match[1] for path in paths if path.is_file() and (match := _VERSION.search(path.read_bytes()))]
    found += [path.read_bytes().strip() for path in (folder / "version.txt", folder / "VERSION") if path.is_file()]
    return next((text for text in (data.decode(errors="replace") for data in found) if parse_version(text)), "0")
