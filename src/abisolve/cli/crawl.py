"""The options and the output of `abisolve crawl`."""

import argparse
from dataclasses import fields, replace
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show_json
from abisolve.model.errors import InputError
from abisolve.operations.crawl import CrawlRequest, crawl
from abisolve.operations.crawling.group_files import CrawlGroup, read_crawl_list
from abisolve.reporting.command_output import crawl_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("projects", metavar="PROJECT", nargs="*", help="a name or a requirement, such as 'torch>=2.5'")
    add("--list", metavar="FILE", type=Path, action="append", default=[], help="a crawl list")
    add("-o", "--output", metavar="FOLDER", type=Path, help="also write what was crawled as a symbol index")
    add("--json", action="store_true", help="print the report as JSON")

    add = parser.add_argument_group("what to crawl (each may be repeated, and overrides a list)").add_argument
    add("--python-version", dest="python_versions", metavar="X.Y", action="append", help="default: this one")
    add("--platform", dest="platforms", metavar="TAG", action="append", help="default: this one")
    add("--torch-backend", dest="backends", metavar="NAME", action="append", help="a name, or a pattern such as 'cu*'")
    add("--torch-channel", dest="channels", choices=options.CHANNELS, action="append", help="default: stable")
    add("--conda-channel", dest="conda_channels", metavar="NAME", action="append", help="crawl conda packages")
    add("--follow", metavar="GLOB", action="append", help="also crawl the dependencies with such names")
    add("--latest", metavar="N", type=options.count, help="only the newest N releases of each project")
    add("--nightly-days", metavar="N", type=options.count, help="leave out nightlies that are older")

    add = parser.add_argument_group("workers").add_argument
    add("--workers", metavar="N", type=options.count, help="files to read at once (default: one for each core)")
    add("--connections", metavar="N", type=options.count, default=8, help="the most at once, in all (default: 8)")
    add("--scheduler", metavar="ADDRESS", help="run on this dask cluster")
    options.add_sources(parser)
    options.add_cache(parser)


def run(arguments: argparse.Namespace) -> int:
    groups = [group for path in arguments.list for group in read_crawl_list(path)]
    if arguments.projects:
        groups.append(CrawlGroup(projects=arguments.projects))
    if not groups:
        raise InputError("name the projects to crawl, or give a crawl list with --list")
    overridable = (field.name for field in fields(CrawlGroup) if field.name != "projects")
    chosen = {name: value for name in overridable if (value := getattr(arguments, name)) is not None}
    groups = [replace(group, **chosen) for group in groups]
    request = options.request_from(CrawlRequest, arguments, groups=groups, settings=options.settings_from(arguments))
    with progress_bars() as progress:
        result = crawl(request, progress)
    if arguments.json:
        failures = [{"subject": subject, "reason": reason} for subject, reason in result.failures.items()]
        counts = {"read": result.read, "known": result.known, "bytes_fetched": result.bytes_fetched}
        show_json({**counts, "failures": failures})
    say(*crawl_summary(result.read, result.known, result.bytes_fetched, result.failures))
    return result.exit_code
