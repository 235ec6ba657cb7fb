"""Write src/abisolve/targets/hosts/musl.json.gz.

    python tools/make_musl_data.py LIBC...

Each LIBC is a build of musl's libc.so, such as usr/lib/<machine>-linux-musl/libc.so from Debian's package musl.
"""

import gzip
import json
import sys

from abisolve.formats.archives.byte_source import LocalFile
from abisolve.formats.binary.elf.dynamic_tables import read_object
from abisolve.targets.hosts.symbol_tables import MUSL_DATA

# What musl 1.2.5 has and 1.2.3 lacks. The names for large files went in 1.2.4, and its loader still binds them.
LATER = ["preadv2", "pwritev2", "statx"]


def main(*paths):
    names = set(LATER)
    for path in paths:
        with LocalFile(path) as file:
            names.update(read_object(file).exports)
    MUSL_DATA.write_bytes(gzip.compress(json.dumps(sorted(names), separators=(",", ":")).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
