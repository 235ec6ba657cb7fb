"""Rules files: the one that ships, and the user's."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from abisolve.model.errors import InputError
from abisolve.model.filenames import normal_name
from abisolve.model.object_names import library_name
from abisolve.model.request import StrPath
from abisolve.model.rules import LibraryRule, PackageRule, PrebuiltRule, Rules
from abisolve.model.urls import is_url, to_url
from abisolve.util.text import check_format, read_toml

FORMAT = 1
BUILT_IN = Path(__file__).with_name("rules.toml")
PREBUILT = Path(__file__).with_name("prebuilt.toml")
_PAGE_FIELDS = ("{project}", "{version}", "{torch}", "{torch_minor}", "{backend}")
_KEYS: dict[str, dict[str, tuple[type, ...]]] = {
    "package": {
        **dict.fromkeys(("names", "preload", "preload-global", "search", "opens", "optional"), (list,)),
        **dict.fromkeys(("brings", "unstable", "first-use", "build-imports"), (list,)),
        "one-of": (str,),
        **dict.fromkeys(("by-backend", "gpu-variables"), (dict,)),
    },
    "library": {
        **dict.fromkeys(("sonames", "opens"), (list,)),
        "projects": (list, dict),
        **dict.fromkeys(("accelerator", "symbols"), (str,)),
        **dict.fromkeys(("toolkit", "system", "everywhere"), (bool,)),
    },
    "prebuilt": {"projects": (list,), "page": (str,), "collection": (str,)},
}
_TYPE_NAMES = {list: "a list of strings", dict: "a table", str: "a string", bool: "true or false"}


def load_rules(paths: Iterable[StrPath] = ()) -> Rules:
    """The built-in rules, with those of the user's files on top."""
    user_files = [_read(Path(path)) for path in paths]

    def parse() -> tuple[list[PackageRule], list[LibraryRule]]:
        files = [file[:2] for file in (_read(BUILT_IN), *user_files)]
        # Rules for a package add up. For a library the first rule holds, so the last file comes first.
        return [rule for rules, _ in files for rule in rules], [rule for _, rules in files[::-1] for rule in rules]

    def prebuilt() -> list[PrebuiltRule]:
        return [rule for *_, rules in (*user_files, _read(PREBUILT)) for rule in rules]

    return Rules(parse, repr(user_files), prebuilt)


def _read(path: Path) -> tuple[list[PackageRule], list[LibraryRule], list[PrebuiltRule]]:
    document = read_toml(path)
    check_format(document, FORMAT, path, "a rules file")
    if unknown := sorted(document.keys() - {"format", *_KEYS}):
        raise InputError(f"{path}: unknown key {unknown[0]!r}; expected [[package]], [[library]] or [[prebuilt]]")
    packages = [
        replace(PackageRule(**values), names=tuple(map(normal_name, values["names"])))
        for values in _tables(document, "package", path)
    ]
    libraries = [rule for values in _tables(document, "library", path) for rule in _libraries(values)]
    pages = [_prebuilt(values, path, number) for number, values in enumerate(_tables(document, "prebuilt", path), 1)]
    return packages, libraries, pages


def _prebuilt(values: dict[str, Any], path: Path, number: int) -> PrebuiltRule:
    """The rule of one [[prebuilt]] table. A page that is no URL is a path, relative to the rules file."""
    place, page = f"{path}: [[prebuilt]] number {number}", values.get("page", "").strip()
    if not page:
        raise InputError(f"{place} has no 'page'")
    if unknown := [field for field in re.findall(r"\{\w*\}|[{}]", page) if field not in _PAGE_FIELDS]:
        raise InputError(f"'page' has the unknown field {unknown[0]}; the fields are {', '.join(_PAGE_FIELDS)}", place)
    if not is_url(page):
        page = to_url(page, path.parent).replace("%7B", "{").replace("%7D", "}")
    elif not page.startswith(("http://", "https://", "file:")):
        raise InputError("'page' must be a path, or an http or https URL", place)
    if invalid := [name for name in values["projects"] if not re.fullmatch(r"[\w.-]+", name)]:
        raise InputError(f"'projects' takes the names of projects, and {invalid[0]!r} is none", place)
    return PrebuiltRule(tuple(map(normal_name, values["projects"])), page, values.get("collection"), path == PREBUILT)


def _libraries(values: dict[str, Any]) -> Iterator[LibraryRule]:
    """The rules of one [[library]] table. A table of `projects` gives a further rule for each of its patterns."""
    projects = values.pop("projects", ())
    # The names of DLLs ignore case.
    sonames = tuple(name if "/" in name else library_name(name) for name in values.pop("sonames"))
    general = LibraryRule(sonames, **values)
    if isinstance(projects, dict):
        for glob, names in projects.items():
            yield replace(general, only=glob, projects=tuple(map(normal_name, names)))
        projects = ()
    yield replace(general, projects=tuple(map(normal_name, projects)))


def _tables(document: dict[str, Any], kind: str, path: Path) -> Iterator[dict[str, Any]]:
    """Each table of one kind, such as [[package]], checked, as the arguments of its rule."""
    tables = document.get(kind, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: write each {kind} rule under [[{kind}]], with double brackets")
    keys = _KEYS[kind]
    for number, table in enumerate(tables, 1):
        place = f"{path}: [[{kind}]] number {number}"
        if (needed := next(iter(keys))) not in table:
            raise InputError(f"{place} has no {needed!r}")
        for key, value in table.items():
            if key not in keys:
                raise InputError(f"{place} has the unknown key {key!r}; the keys are {', '.join(keys)}")
            if not isinstance(value, keys[key]) or not _holds_strings(key, value):
                raise InputError(f"{key!r} must be {_TYPE_NAMES[keys[key][0]]}", place)
            if key in ("one-of", "symbols") and path != BUILT_IN:
                _check_pattern(key, table[key], place)
        yield {key.replace("-", "_"): tuple(v) if isinstance(v, list) else v for key, v in table.items()}


def _holds_strings(key: str, value: object) -> bool:
    if isinstance(value, dict):
        inner = list if key == "projects" else str
        return all(isinstance(item, inner) and _holds_strings(key, item) for item in value.values())
    return not isinstance(value, list) or all(isinstance(item, str) for item in value)


def _check_pattern(key: str, pattern: str, place: str) -> None:
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise InputError(f"{key!r} is not a regular expression: {error}", place) from error
    if key == "one-of" and not groups:
        raise InputError("'one-of' needs a group, in brackets, that tells the sets apart", place)
