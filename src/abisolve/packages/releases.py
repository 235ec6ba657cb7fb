"""Now a method of Repository. This stands until its last importer has followed."""

from abisolve.packages.repository import Repository

matching_releases = Repository.matching_releases
