"""Conda packages, a channel of them on loopback, and a small program that stands in for conda's python."""

import hashlib
import io
import json
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from abisolve.util import zstd
from kit import real
from kit.native import SUFFIX, library, module

SUBDIR = f"linux-{platform.machine()}".replace("x86_64", "64")
VERSION = f"3.{sys.version_info.minor}"
SITE = f"lib/python{VERSION}/site-packages"
# Like conda's, it is linked statically against the C API and has an RPATH to the environment's libraries.
_PYTHON = """
#include <dlfcn.h>
#include <stdio.h>
void *PyModuleDef_Init(void *definition) { return definition; }
void *PyImport_ImportModule(const char *name) { return 0; }
int main(int count, char **paths) {
    for (int at = 1; at < count; at++)
        if (!dlopen(paths[at], RTLD_NOW)) return fputs(dlerror(), stderr), 1;
    return 0;
}
"""


class Link(str):
    pass


@dataclass
class Package:
    record: dict
    filename: str
    data: bytes
    files: dict


def _tar(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for path, content in files.items():
            info = tarfile.TarInfo(path)
            info.mode = 0o755
            if isinstance(content, Link):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def conda(name, version="1.0", files=None, depends=(), build="0", *, old_format=False, placeholder=None):
    files = {path: c.encode() if type(c) is str else c for path, c in (files or {}).items()}
    index = {"name": name, "version": version, "build": build, "depends": [*depends], "subdir": SUBDIR}
    index["build_number"] = int(build.rpartition("_")[2])
    paths = [
        {"_path": path, "path_type": "softlink", "size_in_bytes": 0}
        if isinstance(content, Link)
        else {"_path": path, "path_type": "hardlink", "size_in_bytes": len(content), "sha256": _sha256(content)}
        for path, content in files.items()
    ]
    paths = [row | {"prefix_placeholder": placeholder, "file_mode": "binary"} if placeholder else row for row in paths]
    info = {"index.json": index, "paths.json": {"paths": paths, "paths_version": 1}}
    info = {f"info/{path}": json.dumps(value).encode() for path, value in info.items()}
    stem = f"{name}-{version}-{build}"
    if old_format:
        filename, data = f"{stem}.tar.bz2", _tar(info | files, "w:bz2")
    else:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
            for part, members in (("pkg", files), ("info", info)):
                archive.writestr(f"{part}-{stem}.tar.zst", zstd.compress(_tar(members), 1))
        filename, data = f"{stem}.conda", buffer.getvalue()
    digests = {"sha256": _sha256(data), "md5": hashlib.md5(data).hexdigest(), "size": len(data)}
    return Package(index | digests, filename, data, files)


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


@cache
def _executable():
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-rdynamic", "-ldl", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"]
        subprocess.run(["cc", "-x", "c", "-", "-o", f"{folder}/python", *flags], input=_PYTHON, text=True, check=True)
        return Path(folder, "python").read_bytes()


def python(files=None, depends=()):
    executables = {f"bin/python{VERSION}": _executable(), "bin/python": Link(f"python{VERSION}")}
    return conda("python", f"{VERSION}.1", executables | (files or {}), depends)


def real_python():
    """A python that runs: a copy of this one, which finds its standard library through a pyvenv.cfg."""
    executable = Path(os.path.realpath(sys.executable))
    files = {f"bin/python{VERSION}": executable.read_bytes(), "pyvenv.cfg": f"home = {executable.parent}\n"}
    return python(files | {f"{SITE}/README.txt": ""})


def project(name, version, ext=None, files=None, depends=(), *, conda_name=None, stated=None, **more):
    contents = {
        f"{SITE}/{name}/__init__.py": "from . import _ext\n",
        f"{SITE}/{name}-{stated or version}.dist-info/METADATA": (
            f"Name: {name}\nVersion: {version}\nProvides-Extra: more\nRequires-Dist: helper ; extra == 'more'\n"
        ),
    }
    contents |= {f"{SITE}/{name}/_ext{SUFFIX}": ext} if ext else {}
    return conda(conda_name or name, version, contents | (files or {}), ["python", *depends], **more)


def split_core(version, defines, **more):
    """As pytorch and libtorch: the Python package reaches the library through a link into the other."""
    files = {"lib/libcore.so.1.2": library("libcore.so", defines), "lib/libcore.so": Link("libcore.so.1.2")}
    link = {f"{SITE}/core/lib/libcore.so": Link("../../../../libcore.so")}
    ext = module(needs=["libcore.so"], runpath="$ORIGIN/lib")
    python_part = project("core", version, ext, link, [f"libcore {version}.*"], conda_name="pycore")
    return conda("libcore", version, files, **more), python_part


def isolate(monkeypatch, home, server):
    """Hide this machine's conda settings, and have channels' names lead to a server."""
    monkeypatch.setenv("HOME", str(home))
    for name in [*os.environ]:
        if name.startswith(("CONDA", "MAMBA", "XDG_CONFIG_HOME")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)


class Channel:
    def __init__(self, server, name="main", subdir=SUBDIR):
        self.server, self.name, self.subdir, self.packages = server, name, subdir, {}
        self.add(python(), conda("pip"))

    def add(self, *packages):
        self.packages |= {package.filename: package for package in packages}
        tables = {
            key: {
                name: package.record | {"subdir": self.subdir}
                for name, package in self.packages.items()
                if name.endswith(suffix)
            }
            for key, suffix in (("packages", ".bz2"), ("packages.conda", ".conda"))
        }
        pages = {f"{self.subdir}/{name}": package.data for name, package in self.packages.items()}
        pages[f"{self.subdir}/repodata.json.zst"] = zstd.compress(json.dumps({"info": {}, **tables}).encode(), 1)
        pages["noarch/repodata.json"] = b'{"info": {}, "packages": {}}'
        self.server.pages |= {f"/{self.name}/{path}": data for path, data in pages.items()}

    def loads(self, locked, wheels, *modules):
        """Install what was locked, and have its own python open these modules. Return the loader's error, if any."""
        with tempfile.TemporaryDirectory() as folder:
            for row in locked:
                for path, content in getattr(self.packages.get(row["filename"]), "files", {}).items():
                    target = Path(folder, path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.unlink(missing_ok=True)
                    if isinstance(content, Link):
                        target.symlink_to(content)
                    else:
                        target.write_bytes(content)
                        target.chmod(0o755)
            chosen = {row["filename"] for row in locked}
            real.unpack([dist for dist in wheels if dist.filename in chosen], Path(folder, SITE))
            paths = [f"{folder}/{SITE}/{name}/_ext{SUFFIX}" for name in modules]
            return subprocess.run([f"{folder}/bin/python", *paths], capture_output=True, text=True).stderr or None
