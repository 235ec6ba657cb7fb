"""Write src/abisolve/targets/hosts/manylinux.json.gz.

    python tools/make_manylinux_data.py POLICY_JSON FOLDER...

POLICY_JSON is manylinux-policy.json from the auditwheel package. Each FOLDER holds the libraries of one machine,
from a distribution at least as new as the newest policy: for example usr/lib/<triple> after `dpkg -x` of Debian's
libc6, libstdc++6, libgcc-s1, libatomic1 and zlib1g.
"""

import gzip
import json
import sys
from pathlib import Path

from abisolve.formats.archives.byte_source import LocalFile
from abisolve.formats.binary.elf.dynamic_tables import read_object
from abisolve.targets.hosts.symbol_tables import DATA, library_to_plain


def main(policy_file, *folders):
    policies = [policy for policy in json.loads(Path(policy_file).read_text()) if policy["name"] != "linux"]
    names = {name for policy in policies for name in policy["lib_whitelist"]}
    data = {}
    for folder in map(Path, folders):
        libraries = {}
        for path in sorted(folder.iterdir()):
            if path.name in names or path.name.startswith("ld-linux"):
                with LocalFile(path) as file:
                    libraries[path.name] = library_to_plain(read_object(file))
        machine = libraries["libc.so.6"]["machine"]
        data[machine] = {
            "libraries": libraries,
            "policies": {
                policy["name"].rpartition("_")[2]: {
                    "nodes": [f"{kind}_{number}" for kind, numbers in nodes.items() for number in numbers],
                    "libraries": policy["lib_whitelist"],
                }
                for policy in policies
                if (nodes := policy["symbol_versions"].get(machine))
            },
        }
    DATA.write_bytes(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
