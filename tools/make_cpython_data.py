"""Write the table of CPython's exports from interpreters or their libpython. Include the newest patch of each.

python tools/make_cpython_data.py PREFIX/bin/python3.12 PREFIX/lib/libpython3.13.so.1.0 ...
"""

import gzip
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from abisolve.formats.archives.byte_source import LocalFile
from abisolve.formats.binary.elf.dynamic_tables import read_object
from abisolve.targets.hosts.symbol_tables import CPYTHON_DATA

exports = defaultdict(set)
for path in map(Path, sys.argv[1:]):
    with LocalFile(path) as file:
        api = {name for name in read_object(file).exports if name.startswith(("Py", "_Py")) and "PyInit_" not in name}
    assert "PyList_New" in api, f"{path} does not hold the interpreter"
    exports[re.search(r"3\.\d+", path.name)[0]] |= api
CPYTHON_DATA.write_bytes(
    gzip.compress(json.dumps({key: sorted(exports[key]) for key in sorted(exports)}).encode(), mtime=0)
)
