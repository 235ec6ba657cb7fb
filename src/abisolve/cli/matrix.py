"""The options and the output of `abisolve matrix`."""

import argparse
import sys
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show_json
from abisolve.model.results import plain
from abisolve.operations.matrix import gpu_matrix, matrix
from abisolve.reporting import matrix as tables
from abisolve.util.atomic_write import write_atomically

_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("extension", metavar="EXTENSION", help="a name, a requirement such as 'torchao>=0.9', or a wheel")
    add("provider", metavar="PROVIDER", nargs="?", help="a name or a requirement (default: the GPUs of --gpu-arch)")
    add("--latest", metavar="N", type=options.count, default=12, help="the newest N releases of each (default: 12)")
    add("-o", "--output", metavar="FILE", type=Path, help="write it here; .md and .html choose the form")
    add("--as", dest="form", choices=("text", "markdown", "html"), help="where FILE's name does not say")
    add("--json", **options.SWITCH, help="print it as JSON")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, output = options.settings_from(arguments, "."), arguments.output
    with progress_bars() as progress:
        if arguments.provider:
            found = matrix(arguments.extension, arguments.provider, max(arguments.latest, 1), settings, progress)
        else:
            found = gpu_matrix(arguments.extension, max(arguments.latest, 1), settings, progress)
    form = arguments.form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    text = {"text": tables.as_text, "markdown": tables.as_markdown, "html": tables.as_html}[form](found)
    if output:
        write_atomically(output, text.encode())
        say(f"wrote {output}")
    if arguments.json:
        show_json(plain(found))
    elif not output:
        sys.stdout.write(text)
    return 0
