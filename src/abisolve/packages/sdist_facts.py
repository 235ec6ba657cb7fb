"""The facts of an sdist's Python code, which show what it takes from other packages before it is built."""

from collections.abc import Callable, Iterable
from typing import Any

from abisolve.model.facts import Listing, Metadata
from abisolve.model.package_file import PackageFile
from abisolve.packages.archive import Archive
from abisolve.packages.session import Session
from abisolve.packages.stored import StoredPackage


class SdistPackage(StoredPackage):
    """An sdist's Python files. A build may add modules to them, so it says nothing of the names that it will have."""

    _code: Any = None

    def __init__(self, session: Session, archive: Archive, metadata: Callable[[PackageFile], Metadata]) -> None:
        super().__init__(session, archive.file)
        self.archive, self._metadata = archive, metadata

    @property
    def metadata(self) -> Metadata:
        return self._metadata(self.file)

    @property
    def listing(self) -> Listing:
        def read() -> Listing:
            size = sum(self._with_files(lambda code: code.file_sizes()).values())
            self._save(listing := Listing({}, has_python=size > 0, python_bytes=size, is_source=True))
            return listing

        return self._record(Listing, read)

    def prefetch(self, paths: Iterable[str]) -> None:
        """It has no objects to read."""

    def _with_files(self, use: Callable[[Any], Any]) -> Any:
        from abisolve.formats.archives.sdist_code import SdistCode  # keeps tarfile out of a warm run

        self._code = self._code or self.archive.read_whole(
            lambda source: SdistCode(source, self.file.filename, self.name)
        )
        return use(self._code)
