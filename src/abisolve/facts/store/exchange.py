"""Take all the facts of a package file out of the cache."""

from collections.abc import Iterator

from abisolve.facts.store import codec
from abisolve.facts.store.database import Database
from abisolve.model.facts import FileFacts


def wheels_in(database: Database) -> Iterator[tuple[str, str]]:
    """The sha256 and the name of each wheel whose directory has been read."""
    for key, value in database.named("identity").items():
        if key.startswith("sha256:"):
            yield key.removeprefix("sha256:"), codec.unpack(value)[0]


def load_file(database: Database, sha256: str) -> FileFacts | None:
    """A file's cached facts, or None without its metadata and listing. A lock reads only some of its objects."""
    rows = database.values(f"sha256:{sha256}")
    # The rows of facts are named after their classes, and all other rows start with a small letter.
    records = {name: codec.unpack(value) for name, value in rows.items() if name[0].isupper()}
    for name in list(records):
        for earlier in codec.earlier_names(name):
            records.pop(earlier, None)
    identity = codec.unpack(rows.get("identity"))
    if not identity or not {"Metadata", "Listing"} <= records.keys():
        return None
    paths = records["Listing"]["objects"]
    objects = {path: facts for path in paths if (facts := codec.unpack_object(rows.get(f"object:{path}")))}
    return FileFacts(sha256, identity[0], identity[1], records, objects)
