"""A script that unpacks an sdist or checks out a repository, with pip's code for both.

$ABISOLVE_SOURCE is the sdist's path or the repository's URL, and the argument is the folder. A commit is printed last.
It has a process of its own, so that git is stopped along with it, and pip's logging stays out of ours.
"""

import logging
import os
import sys

from pip._internal.utils.misc import hide_url
from pip._internal.utils.unpacking import unpack_file
from pip._internal.vcs.versioncontrol import vcs

_VERBOSE = 15  # the level at which pip logs what git says

if __name__ == "__main__":
    logging.basicConfig(level=_VERBOSE, format="%(message)s")
    logging.root.handlers[0].addFilter(lambda record: not record.args)  # pip's lines have arguments, and git's none
    source, folder = os.environ.pop("ABISOLVE_SOURCE"), sys.argv[1]
    scheme, is_sdist = source.partition(":")[0], os.path.isabs(source)
    try:
        if is_sdist:
            unpack_file(source, folder)
        elif system := vcs.get_backend_for_scheme(scheme):
            system.obtain(folder, hide_url(source), verbosity=0)
            print(system.get_revision(folder))
        else:
            sys.exit(f"{scheme} is not a kind of repository that it supports")
    except Exception as error:  # each format and each compression raises other errors
        sys.exit(f"cannot unpack {os.path.basename(source)}: {error}" if is_sdist else str(error))
