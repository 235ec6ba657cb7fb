"""The installed extensions that `install` builds again, since what they were compiled against has moved."""

import json
from collections.abc import Iterator
from contextlib import suppress

from abisolve.environment.building.kept_wheels import KeptWheel, kept_at, kept_in
from abisolve.environment.distribution import InstalledPackage
from abisolve.facts.store.database import BUILDS_FOLDER
from abisolve.model.errors import Refusal
from abisolve.model.installation import Provenance
from abisolve.model.target import Target
from abisolve.model.urls import local_path, to_url
from abisolve.packages.repository import open_repository
from abisolve.packages.session import Session
from abisolve.solve.request_inputs import Inputs
from abisolve.solve.solver import Solved


def stale_installs(
    session: Session, inputs: Inputs, target: Target, outcome: Solved | Refusal
) -> Iterator[tuple[str, str | None]]:
    """The installed projects that stand in the way of a request or lose their framework, and can be built anew.

    Each comes with the URL of its folder or repository, unless its source is on an index.
    What the user compiled may have taken flags and patches. So it must be abisolve's own build, or one that the user
    allows to be replaced.
    """
    assert inputs.keeping is not None
    inventory, cache = inputs.keeping.inventory, session.database.folder.absolute() / BUILDS_FOLDER
    if isinstance(outcome, Refusal):
        faults, moved, staying = outcome.faults, set(), set(inventory.packages)
    else:
        faults = [fault for move in outcome.solution.moves.values() for fault in move.conflict.faults]
        staying = {name for name, file in outcome.files.items() if file.is_installed}
        moved = set(filter(target.rules.is_framework, inventory.packages.keys() - staying))
    failing = {fault.package for fault in faults if set(fault.providers) - {fault.package}}
    repository = open_repository(session, inputs.sources, target.with_backend(None))
    # A lock names the folder of each wheel that was built for it, and the earlier ones lie beside those.
    folders = (local_path(to_url(option.value)) for option in inputs.sources.find_links)
    stores = {cache, *(folder.parent for folder in folders if folder and kept_at(folder))}

    def is_installed(kept: KeptWheel, name: str) -> bool:
        return kept.is_whole and inventory.is_build_of(name, repository.direct(name, kept.path.as_uri()), repository)

    for name in sorted(staying if moved else staying & failing):
        kept = (one for store in stores for one in kept_in(store, name))
        affected = (one for one in kept if name in failing or moved & one.recipe.against.keys())
        ours, package = next((one for one in affected if is_installed(one, name)), None), inventory.packages[name]
        if ours and package.provenance is Provenance.DIRECT:
            if url := _tree_of(package):
                yield name, url
        elif package.provenance is Provenance.INDEX and (
            ours or (name in failing and name in inputs.keeping.replaceable)
        ):
            files = repository.files(name, package.file.version)
            # One that was built from an sdist's URL may have a namesake on the index.
            hashes = {file.sha256 for file in files if file.sha256 and not file.is_wheel}
            if files and (not hashes or ours.recipe.source in hashes if ours else not files[0].is_wheel):
                yield name, None


def _tree_of(package: InstalledPackage) -> str | None:
    """The commit or the folder that a distribution was built from, by its direct_url.json. None if that is gone."""
    with suppress(OSError, ValueError, LookupError, TypeError, StopIteration):
        path = next(path for path in package.paths if path.endswith(".dist-info/direct_url.json"))
        record = json.loads(package.place(path).read_bytes())
        url, inside = record["url"], f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
        if "vcs_info" in record:
            return f"{record['vcs_info']['vcs']}+{url}@{record['vcs_info']['commit_id']}{inside}"
        if (folder := local_path(url)) and folder.is_dir():
            return f"{url}{inside}"
    return None
