"""The parameters of one function of a package."""

import re
from itertools import islice
from typing import NamedTuple

from abisolve.facts.extract.names.module_needs import ModuleNeeds, bindings
from abisolve.facts.extract.names.platforms import EVERYWHERE
from abisolve.facts.extract.package_contents import Contents
from abisolve.facts.extract.syntax import nodes, outline, parse_source

_NAME = re.compile(r"/|\*{0,2}\w*")


class Signature(NamedTuple):
    """What is certain of a function. It is asked for as `path:name`."""

    parameters: tuple[str, ...] = ("*args", "**keywords")  # as they are written, with `=` after one that has a default
    is_known: bool = False
    origin: str = ""  # the name that it is imported from, if the module does not define it

    def accepts(self, count: int, keywords: set[str]) -> bool:
        """Whether a call with so many positional arguments, and with these keywords, fits the parameters."""
        names = [parameter.rstrip("=") for parameter in self.parameters]
        end = next((at for at, name in enumerate(names) if name.startswith("*")), len(names))
        positional = [name for name in names[:end] if name != "/"]
        by_keyword = set(names[names.index("/") if "/" in names else 0 :])
        given = {*positional[:count], *(keywords & by_keyword)}
        takes_more = any(re.match(r"\*\w", name) for name in names)
        takes_any = any(name.startswith("**") for name in names)
        return (
            (count <= len(positional) or takes_more)
            and (keywords <= by_keyword or takes_any)
            and not (keywords & by_keyword).intersection(positional[:count])
            and all(parameter in given for parameter in self.parameters if parameter.isidentifier())
        )


def extract(contents: Contents) -> Signature:
    """Only a plain `def` is known: one at the top level, with no decorator, whose name nothing else binds."""
    path, _, name = contents.path.rpartition(":")
    [(_, data)] = contents.files.read_files([path])
    code = outline.without_prose(data)
    if not (definition := outline.definition_in(code, name)):
        origin, platforms = ModuleNeeds(path, data, lambda _: False).origin_of(name)
        return Signature(origin=origin if platforms == EVERYWHERE else "")
    top = outline.without_bodies(code, lambda *_: None, of_classes=True)
    is_imported = any({name, "*"} & {*each.names, *each.aliases} for each in outline.imports_in(top))
    is_rebound = len([*islice(bindings(name, top), 2)]) > 1 or re.search(rf"\bglobal\b.*\b{name}\b", code)
    if is_imported or is_rebound or f"def {name}():0" not in map(str.strip, outline.top_level_statements(top)):
        return Signature()
    match parse_source(definition.encode()) if definition[1] not in " \t" else None:
        case [nodes.Function() as function]:
            written = nodes.strings(function.written_parameters)
            return Signature(tuple(_NAME.findall(text)[0] + "=" * ("=" in text) for text in written), is_known=True)
    return Signature()
