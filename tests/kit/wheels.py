"""Build wheels and sdists in memory."""

import hashlib
import io
import platform
import sys
import tarfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from kit.native import SUFFIX, library, module

PYTHON_TAG = f"cp3{sys.version_info.minor}"
NATIVE_TAG = f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_17_{platform.machine()}"


@dataclass
class Dist:
    name: str
    version: str
    filename: str
    data: bytes
    metadata: str = ""
    page: dict = field(default_factory=dict)  # what the index says of it: yanked, requires-python, upload-time

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.filename).write_bytes(self.data)
        return folder / self.filename


def metadata(name, version, requires=(), headers=()):
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires), *headers]
    return "\n".join(["Metadata-Version: 2.2", *lines, ""])


def wheel(name, version="1.0", files=None, requires=(), *, tag=None, build=None, renamed=None, headers=(), **page):
    files = {f"{name.replace('-', '_')}/__init__.py": ""} if files is None else files
    tag = tag or (NATIVE_TAG if any(".so" in path for path in files) else "py3-none-any")
    stem = name.replace("-", "_")
    info = f"{stem}-{version}.dist-info"
    text = metadata(name, version, requires, headers)
    files = files | {
        f"{info}/METADATA": text,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    filename = "-".join(filter(None, [stem, renamed or version, build, tag])) + ".whl"
    return Dist(name, renamed or version, filename, buffer.getvalue(), text, _keys(page))


def sdist(name, version="1.0", requires=(), files=None, **page):
    files = {"PKG-INFO": metadata(name, version, requires)} if files is None else files
    stem = f"{name.replace('-', '_')}-{version}"
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            info = tarfile.TarInfo(f"{stem}/{path}")
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
    return Dist(name, version, f"{stem}.tar.gz", buffer.getvalue(), page=_keys(page))


def _keys(page):
    return {key.replace("_", "-"): value for key, value in page.items()}


def package(name, version="1.0", ext=None, files=None, requires=(), before="", **more):
    """A wheel whose import runs `before` and then imports the module `ext`."""
    top = name.replace("-", "_")
    contents = {f"{top}/__init__.py": f"import ctypes, os\nhere = os.path.dirname(__file__)\n{before}\n"}
    if ext is not None:
        contents[f"{top}/__init__.py"] += "from . import _ext\n"
        contents[f"{top}/_ext{SUFFIX}"] = ext
    return wheel(name, version, contents | (files or {}), requires, **more)


def core(version, defines, soname="libcore.so", name="core", **more):
    """A provider, whose own module brings in its library."""
    ext = module(needs=[soname], rpath="$ORIGIN/lib")
    return package(name, version, ext, {f"{name}/lib/{soname}": library(soname, defines)}, **more)


def addon(version, uses, name="addon", requires=("core",), soname="libcore.so", **more):
    """An extension of `core` with no path to it, as torch's extensions have none to torch."""
    return package(name, version, module(uses=uses, needs=[soname]), requires=requires, before="import core", **more)


def buildable(name, requires=(), prelude="", version="1.0", files=None):
    """The files of a project whose requirements only its own build backend knows."""
    built = wheel(name, version, files, requires=requires, headers=["Provides-Extra: fast"])
    backend = (
        f"{prelude}\ndef build_wheel(folder, config_settings=None, metadata_directory=None):\n"
        f"    open(folder + '/{built.filename}', 'wb').write({built.data!r})\n    return {built.filename!r}\n"
        "build_editable = build_wheel\n"
    )
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {"pyproject.toml": system, "backend.py": backend}


def tree(folder, files):
    for path, text in files.items():
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_text(text)
    return Path(folder)
