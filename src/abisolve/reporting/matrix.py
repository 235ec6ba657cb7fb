"""A compatibility matrix as text, as Markdown, and as one HTML page with no scripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape

from abisolve.model.faults import Fault
from abisolve.model.package_file import PackageFile
from abisolve.model.query_results import GPU_COLUMNS, Cell, Matrix
from abisolve.model.remarks import Remark
from abisolve.reporting.fault_messages import fault_summary
from abisolve.reporting.wordings import worded
from abisolve.util.words import counted, printable

_WORDS = {"links": "ok", "doubtful": "ok?", "fails": "no", "unknown": "?"}
_LEGEND = (
    "ok: it links and imports. ok?: it does, with a warning, a guess or a side module against it. no: it does not. "
    "?: it could not be read. In brackets: its metadata rules the pair out anyway."
)
_GPU_LEGEND = "ok: it runs. ok?: it runs, with a warning. no: it does not. ?: its files show no kernels."
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { margin: 2rem } h1 { font-size: 1.35rem; margin: 0 } p { max-width: 60rem }
.scroll { overflow-x: auto } table { border-collapse: separate; border-spacing: 3px }
th { font-weight: 600; padding: .2rem .5rem; white-space: nowrap } tbody th { text-align: right }
td { border-radius: 4px; min-width: 3.4rem; padding: 0; text-align: center; color: #111 }
td > * { color: inherit; display: block; padding: .35rem; text-decoration: none }
td a:hover, td a:focus { outline: 2px solid CanvasText; border-radius: 4px }
td.links { background: #8fdca4 } td.doubtful { background: #f5dc7c } td.fails { background: #f2a7a0 }
td.unknown { background: #ccc } td.undeclared { opacity: .55 }
section { display: none; margin-top: 1.5rem } section:target { display: block } h2 { font-size: 1.1rem }
h3 { font-size: 1rem }
li { overflow-wrap: anywhere } code { font-size: .85rem }
"""


def cell_reasons(faults: Sequence[Fault], unknown: Sequence[Remark], *files: PackageFile) -> tuple[str, ...]:
    """The sentences that explain the verdict on one pair of files."""
    versions = defaultdict(lambda: "(as it was resolved)", {file.name: file.release for file in files})
    lines = (fault_summary(fault, versions) + (f" ({worded(fault.note)})" if fault.note else "") for fault in faults)
    return *dict.fromkeys(lines), *map(worded, unknown)


def _legend(matrix: Matrix) -> str:
    return _GPU_LEGEND if matrix.provider == GPU_COLUMNS else _LEGEND


def _word(cell: Cell) -> str:
    return _WORDS[cell.state] if cell.declared else f"({_WORDS[cell.state]})"


def _grid(matrix: Matrix) -> list[list[str]]:
    head = [f"{matrix.extension} \\ {matrix.provider}", *matrix.columns]
    return [head, *([row, *map(_word, cells)] for row, cells in zip(matrix.rows, matrix.cells, strict=True))]


def as_text(matrix: Matrix) -> str:
    """The matrix as aligned columns, with a legend."""
    grid = _grid(matrix)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ("  ".join(map(str.rjust, row, widths)) for row in grid)
    return "".join(printable(line) + "\n" for line in (*lines, "", f"For {matrix.target}.", _legend(matrix)))


def as_markdown(matrix: Matrix) -> str:
    """The matrix as a Markdown table, with a legend."""
    head, *rows = _grid(matrix)
    lines = (f"| {' | '.join(row)} |" for row in (head, ["---", *[":-:"] * len(matrix.columns)], *rows))
    return "".join(printable(line) + "\n" for line in (*lines, "", f"For {matrix.target}. {_legend(matrix)}"))


def as_html(matrix: Matrix) -> str:
    """The matrix as a page in which each cell opens to its reasons."""
    return "\n".join(_page(matrix)) + "\n"


def _page(matrix: Matrix) -> Iterator[str]:
    title = escape(f"{matrix.extension} against {matrix.provider}")
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    yield f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>"
    yield f"<p>For {escape(matrix.target)}. {_legend(matrix)} A cell that is not plainly ok opens to its reasons.</p>"
    heads = "".join(f'<th scope="col">{escape(text)}</th>' for text in _grid(matrix)[0])
    yield f'<div class="scroll"><table>\n<thead><tr>{heads}</tr></thead>\n<tbody>'
    sections: list[str] = []
    for row, cells in zip(matrix.rows, matrix.cells, strict=True):
        yield f'<tr><th scope="row">{escape(row)}</th>'
        for column, cell in zip(matrix.columns, cells, strict=True):
            name = f"cell-{len(sections)}"
            content = f'<a href="#{name}">{_word(cell)}</a>' if cell.reasons else f"<span>{_word(cell)}</span>"
            yield f'<td class="{cell.state}{"" if cell.declared else " undeclared"}">{content}</td>'
            if cell.reasons:
                sections.append(_section(name, f"{matrix.extension} {row} with {matrix.provider} {column}", cell))
        yield "</tr>"
    yield "</tbody></table></div>"
    yield from sections


def _section(name: str, title: str, cell: Cell) -> str:
    reasons = "".join(f"<li>{escape(printable(reason))}</li>" for reason in cell.reasons)
    symbols = "".join(f"<li><code>{escape(printable(symbol))}</code></li>" for symbol in cell.symbols)
    noun = "missing Python name" if cell.symbols == cell.python_names else "missing symbol"
    missing = f"<h3>{counted(len(cell.symbols), noun)}</h3><ul>{symbols}</ul>" if symbols else ""
    return f'<section id="{name}"><h2>{escape(title)}</h2><ul>{reasons}</ul>{missing}</section>'
