"""A script that checks out the repository at $ABISOLVE_REPOSITORY as pip does, and prints its commit last.

Its argument is the folder. It has a process of its own, so that git is stopped along with it.
"""

import logging
import os
import sys

from pip._internal.exceptions import PipError
from pip._internal.utils.misc import hide_url
from pip._internal.vcs.versioncontrol import vcs

_VERBOSE = 15  # the level at which pip logs what git says

if __name__ == "__main__":
    logging.basicConfig(level=_VERBOSE, format="%(message)s")
    url, folder = os.environ.pop("ABISOLVE_REPOSITORY"), sys.argv[1]
    scheme = url.partition(":")[0]
    system = vcs.get_backend_for_scheme(scheme)
    if system is None:
        sys.exit(f"{scheme} is not a kind of repository that it supports")
    try:
        system.obtain(folder, hide_url(url), verbosity=0)
        print(system.get_revision(folder))
    except PipError as error:
        sys.exit(str(error))
