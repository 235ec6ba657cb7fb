"""Parse Python code with tree-sitter, within limits, and turn its tree into our nodes."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import tree_sitter_python
from tree_sitter import Language, Parser
from tree_sitter import Node as Raw

from abisolve.facts.extract.syntax import nodes, outline
from abisolve.facts.extract.syntax.nodes import Block, Node

MAX_TOKENS = 150_000  # each takes some hundreds of bytes of memory
MAX_DEPTH = 80  # of what lies deeper, only the imports, strings and names are kept
MAX_INDENTS = 300  # different ones. The grammar's scanner overruns a buffer from 384 levels on; Python allows 100
MAX_PASSES = 50  # over the text. The scanner reads a run of comments again from each of its lines
_CHUNK = 1024

_LANGUAGE = Language(tree_sitter_python.language())
_TOKEN = re.compile(rb"\w+|[^ \t]")
_INDENT = re.compile(rb"\n(?:[ \t\f]|\\\n)*+")
_LEXEME = re.compile(
    rb"""(?s)(?P<string>\"{3}(?:[^"\\]|\\.|"(?!""))*+(?:\"{3})?|'{3}(?:[^'\\]|\\.|'(?!''))*+(?:'{3})?"""
    rb"""|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)"""
    rb"|(?P<space>\#[^\n]*|\\\n)|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<newline>\n)"
    rb"|(?P<lazy>\blazy(?=[ \t]+(?:import|from)\b))"
    rb"|(?P<star>(?:,|\breturn|\byield|=)[ \t]*+\*(?![\w*]))"
)
_ESCAPE = re.compile(r"""\\(?:[\\'"\nnrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5})""")
_ESCAPED = {"\n": "", "n": "\n", "r": "\r", "t": "\t"}
_NAMES = frozenset({"identifier", "true", "false", "none"})
_IMPORTS = frozenset({"import_statement", "import_from_statement", "future_import_statement"})
_WRAPPERS = frozenset({"expression_statement", "parenthesized_expression"})
_GROUPS: dict[str, type[Node]] = {
    **dict.fromkeys(("conditional_expression", "lambda"), nodes.Conditional),
    **dict.fromkeys(("while_statement", "match_statement", "assert_statement"), nodes.Conditional),
    **dict.fromkeys(("list", "tuple", "set", "expression_list"), nodes.Collection),
    **dict.fromkeys(("as_pattern_target", "named_expression", "case_pattern", "type_alias_statement"), nodes.Binder),
    **dict.fromkeys(("list_comprehension", "set_comprehension", "dictionary_comprehension"), nodes.Comprehension),
    "generator_expression": nodes.Comprehension,
    "dictionary": nodes.Dictionary,
    "pair": nodes.Pair,
    "subscript": nodes.Subscript,
    "augmented_assignment": nodes.Update,
    "delete_statement": nodes.Delete,
    "binary_operator": nodes.Operation,
    "not_operator": nodes.Not,
    "raise_statement": nodes.Raise,
    "return_statement": nodes.Return,
}


def parse(data: bytes, wanted: str = "") -> Block | None:
    """A module's statements, or None if the code is beyond the limits or is not valid."""
    if b"\0" in data or (len(data) > MAX_TOKENS and any(islice(_TOKEN.finditer(data), MAX_TOKENS, None))):
        return None
    if wanted:
        code = outline.without_bodies(outline.without_prose(data), lambda _, text: text if wanted in text else None)
        if statements := parse(code.encode()):
            return statements
    data = data.decode("utf-8-sig", "replace").encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    root = _tree(data) or _tree(data := _simplified(data))
    return _Converter(data).block(root, 0) if root else None


def _tree(data: bytes) -> Raw | None:
    """The parser's tree, if it has no errors. The work is limited by a count, so that no result depends on a clock."""
    if len(set(_INDENT.findall(data))) > MAX_INDENTS:
        return None
    reads_left = MAX_PASSES * (len(data) // _CHUNK + 2)

    def read(offset: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return data[offset : offset + _CHUNK] if reads_left > 0 else b""

    root = Parser(_LANGUAGE).parse(read).root_node
    return root if reads_left > 0 and not _has_error(root) else None


def _has_error(root: Raw) -> bool:
    """Whether a tree has an error outside type parameters, whose defaults (`class A[T = int]`) the grammar lacks."""
    pending = [root] if root.has_error else []
    while pending:
        raw = pending.pop()
        broken = [child for child in raw.children if child.has_error]
        if raw.is_error or not broken:
            return True
        pending += (child for child in broken if child.type != "type_parameter")
    return False


def _simplified(data: bytes) -> bytes:
    """The same code without what the grammar stumbles on.

    That is a line inside brackets that is indented less than its statement, a long run of comments, `lazy import`,
    a format that starts with `=`, as in `f"{a:=9}"`, and a star before a bracket in a bare tuple: `return a, *(b)`.
    """
    depth = 0

    def replace(match: re.Match[bytes]) -> bytes:
        nonlocal depth
        kind = match.lastgroup
        depth += (kind == "open") - (kind == "close")
        if kind == "space" or (kind == "newline" and depth > 0):
            return b" "
        if kind == "string" and b"f" in data[max(0, match.start() - 2) : match.start()].lower():
            return match[0].replace(b":=", b":>")
        if kind == "star" and not depth:
            return match[0] + b"_,"
        return b"if lazy:" if kind == "lazy" else match[0]

    return _LEXEME.sub(replace, data)


def _children(raw: Raw | None) -> list[Raw]:
    """A node's children, without punctuation and comments."""
    return [child for child in raw.named_children if not child.is_extra] if raw else []


def _unescaped(match: re.Match[str]) -> str:
    letter, digits = match[0][1], match[0][2:]
    # A lone surrogate could not be stored.
    return chr(int(digits, 16)).encode(errors="replace").decode() if digits else _ESCAPED.get(letter, letter)


class _Converter:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def block(self, raw: Raw | None, depth: int) -> Block:
        """The nodes directly inside one."""
        return self._each(_children(raw), depth)

    def _each(self, raws: Iterable[Raw], depth: int) -> Block:
        return [self._node(raw, depth) for raw in raws]

    def _text(self, raw: Raw | None) -> str:
        return self._data[raw.start_byte : raw.end_byte].decode(errors="replace") if raw else ""

    def _node(self, raw: Raw | None, depth: int) -> Node:
        if raw is None:
            return Node()
        kind, field = raw.type, raw.child_by_field_name
        if kind in _NAMES:
            return nodes.Name(self._text(raw))
        if kind in _IMPORTS:
            return self._import(raw)
        if depth > MAX_DEPTH:
            return nodes.Conditional(list(self._leaves([raw])))
        depth += 1
        match kind:
            case "string" | "concatenated_string":
                return self._string(raw, depth)
            case "integer":
                return nodes.Number(self._text(raw))
            case "slice":
                return nodes.Slice(self._text(raw), self.block(raw, depth))
            case "boolean_operator":
                return nodes.Logical(self._text(field("operator")), self.block(raw, depth))
            case "attribute":
                return nodes.Attribute(self._node(field("object"), depth), self._text(field("attribute")))
            case "call":
                return self._call(raw, depth)
            case "assignment":
                targets = [self._node(field("left"), depth)]
                value = self._node(field("right"), depth)
                if isinstance(value, nodes.Assignment):
                    return nodes.Assignment([*targets, *value.targets], value.value)
                return nodes.Assignment(targets, value, self.block(field("type"), depth))
            case "comparison_operator" if len(sides := _children(raw)) == 2:
                left, right = self._each(sides, depth)
                return nodes.Comparison(left, raw.children_by_field_name("operators")[0].type, right)
            case "if_statement":
                return self._if([raw, *raw.children_by_field_name("alternative")], depth)
            case "for_statement":
                target, iterable = self._node(field("left"), depth), self._node(field("right"), depth)
                body, otherwise = self.block(field("body"), depth), self._clause(raw, "else_clause", depth)
                return nodes.For(target, iterable, body, otherwise)
            case "with_statement":
                return nodes.With(self.block(_children(raw)[0], depth), self.block(field("body"), depth))
            case "try_statement":
                return self._try(raw, depth)
            case "decorated_definition":
                *decorators, definition = _children(raw)
                return self._definition(definition, self._each(decorators, depth), depth)
            case "function_definition" | "class_definition":
                return self._definition(raw, (), depth)
        parts = self.block(raw, depth)
        return parts[0] if kind in _WRAPPERS and len(parts) == 1 else _GROUPS.get(kind, Node)(parts)

    def _leaves(self, pending: list[Raw]) -> Iterator[Node]:
        """The imports, strings and names in code of any depth."""
        while pending:
            raw = pending.pop()
            if raw.type == "string_content":
                yield nodes.Text(self._text(raw))
            elif raw.type in _NAMES or raw.type in _IMPORTS:
                yield self._node(raw, 0)
            else:
                pending += _children(raw)

    def _import(self, raw: Raw) -> Node:
        def dotted(name: Raw | None) -> str:
            return re.sub(r"[\s\\]", "", self._text(name))

        listed = raw.children_by_field_name("name")
        names = [dotted(name.child_by_field_name("name") or name) for name in listed]
        aliases = [self._text(name.child_by_field_name("alias")) for name in listed]
        if raw.type == "import_statement":
            return nodes.Import(None, names, aliases)
        return nodes.Import(dotted(raw.child_by_field_name("module_name")) or "__future__", names or ["*"], aliases)

    def _string(self, raw: Raw, depth: int) -> Node:
        parts: list[Node] = []
        template, is_formatted = "", False
        for literal in [raw] if raw.type == "string" else _children(raw):
            start, *pieces = _children(literal)
            prefix = self._text(start).lower()
            if "b" in prefix:
                return Node()
            is_formatted |= "f" in prefix or "t" in prefix
            for piece in pieces:
                if piece.type == "interpolation":
                    parts.append(Node(self.block(piece, depth)))
                    template += "{}"
                elif piece.type == "string_content":
                    text = self._text(piece) if "r" in prefix else _ESCAPE.sub(_unescaped, self._text(piece))
                    parts.append(nodes.Text(text))
                    template += text
        return nodes.Formatted(template, parts) if is_formatted else nodes.Text(template)

    def _call(self, raw: Raw, depth: int) -> Node:
        given = raw.child_by_field_name("arguments")
        arguments, keywords = [], {}
        for argument in _children(given) if given and given.type == "argument_list" else [given]:
            if argument and argument.type == "keyword_argument":
                name = self._text(argument.child_by_field_name("name"))
                keywords[name] = self._node(argument.child_by_field_name("value"), depth)
            else:
                arguments.append(self._node(argument, depth))
        return nodes.Call(self._node(raw.child_by_field_name("function"), depth), arguments, keywords)

    def _if(self, clauses: list[Raw], depth: int) -> Node:
        first, *rest = clauses
        field = first.child_by_field_name
        otherwise: Block = ()
        if depth > MAX_DEPTH:
            otherwise = [nodes.Conditional(list(self._leaves(rest)))]
        elif rest and rest[0].type == "elif_clause":
            otherwise = [self._if(rest, depth + 1)]
        elif rest:
            otherwise = self.block(rest[0].child_by_field_name("body"), depth)
        return nodes.If(self._node(field("condition"), depth), self.block(field("consequence"), depth), otherwise)

    def _try(self, raw: Raw, depth: int) -> Node:
        handlers = []
        for clause in _children(raw):
            if clause.type == "except_clause":
                *caught, body = _children(clause)
                handlers.append(nodes.Handler(self._each(caught, depth), self.block(body, depth)))
        otherwise, final = self._clause(raw, "else_clause", depth), self._clause(raw, "finally_clause", depth)
        return nodes.Try(self.block(raw.child_by_field_name("body"), depth), handlers, otherwise, final)

    def _clause(self, raw: Raw, kind: str, depth: int) -> Block:
        """The body of a statement's `else` or `finally`."""
        return next((self.block(_children(child)[-1], depth) for child in _children(raw) if child.type == kind), ())

    def _definition(self, raw: Raw, decorators: Block, depth: int) -> Node:
        def read(field: str) -> Block:
            if field == "written":
                return [nodes.Text(self._text(each)) for each in _children(raw.child_by_field_name("parameters"))]
            if field not in ("value", "type"):
                return self.block(raw.child_by_field_name(field), depth)
            found = [each.child_by_field_name(field) for each in _children(raw.child_by_field_name("parameters"))]
            found += [raw.child_by_field_name("return_type")] if field == "type" else []
            return self._each(filter(None, found), depth)

        name = self._text(raw.child_by_field_name("name"))
        if raw.type == "function_definition":
            return nodes.Function(name, decorators, read)
        return nodes.Class(name, [*decorators, *read("superclasses")], read("body"))
