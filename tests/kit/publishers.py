"""Publishers' pages on loopback, in the shapes that the real ones have, and the torches and extensions for them."""

import json
from pathlib import Path
from urllib.parse import quote

from kit import torches
from kit.native import SUFFIX, library, module
from kit.wheels import wheel

TIED = "_ZN2at3addEv"  # of torch's C++ interface, and in every release


def symbol(series, abi=""):
    """A symbol that only one series of torch has."""
    return f"_ZN2at3v{series.replace('.', '')}{abi}Ev"


def torch(version, cuda=None, abi="", **more):
    """A torch as PyPI has it: with no local version, and with a CUDA such as `121` only in its version.py."""
    series = ".".join(version.split(".")[:2])
    exports = f"at_stable {TIED} {symbol(series, abi)}"
    if cuda is None:
        return torches.torch(version, exports, **more)
    files = {"torch/version.py": f"__version__ = '{version.partition('+')[0]}+cu{cuda}'\n"}
    return torches.cuda(version, exports, int(cuda[:2]), files=files, **more)


def extension(version, uses, cuda=None, name="ext", label=None, **more):
    """An extension of torch. `label` is a local version that it gets by renaming."""
    needs = [f"libcudart.so.{cuda}"] if cuda else []
    return torches.extension(name, version, uses, needs, renamed=label and f"{version}+{label}", **more)


def ops(version, uses, name="ext"):
    """An extension as mmcv is one: it does not require torch, and its import does not load its module."""
    files = {f"{name}/__init__.py": "", f"{name}/ops.py": "import torch\nfrom . import _ext\n"}
    return wheel(name, version, files | {f"{name}/_ext{SUFFIX}": module(uses=uses, needs=["libtorch_cpu.so"])})


def operators(version, uses, name="ext"):
    """An extension as torch-scatter is one: its import opens plain libraries, whose names it puts together."""
    code = (
        "import ctypes, importlib.machinery, torch\nload_library = ctypes.CDLL\n"
        "for library in ['_version', '_scatter']:\n"
        "    load_library(importlib.machinery.PathFinder().find_spec(f'{library}_cpu', __path__).origin)\n"
    )
    built = {
        f"{name}/{stem}_cpu.so": library(uses=uses, needs=["libtorch_cpu.so"]) for stem in ("_version", "_scatter")
    }
    return wheel(name, version, {f"{name}/__init__.py": code, **built})


class Publisher:
    """A server with pages of wheels, and the rules file that names them."""

    def __init__(self, server):
        self.server = server
        self.rules = Path("rules.toml")
        self.rules.write_text("format = 1\n")

    def rule(self, page, *projects, collection=None):
        """Add a rule, and return the options that use it."""
        text = f"[[prebuilt]]\nprojects = {list(projects or ['ext'])}\npage = '{self.server.root}{page}'\n"
        self.rules.write_text(self.rules.read_text() + text + (f"collection = '{collection}'\n" if collection else ""))
        return *(("--prebuilt-from", collection) if collection else ("--prebuilt",)), "--rules", self.rules

    def page(self, path, *dists):
        """A page of links with no hashes, whose files lie in a folder of their own."""
        folder = path.strip("/").removesuffix(".html").replace("+", "_")
        self.server.add(*dists, folder=folder)
        links = (f'<a href="/{folder}/-/{quote(dist.filename)}">{dist.filename}</a><br>' for dist in dists)
        self.server.pages[path] = "".join(links).encode()

    def like_github(self, storage, releases, per_page=30):
        """Answer as GitHub's API does for these files by tag. Downloads lead to signed URLs on `storage`."""
        root, listed = self.server.root, []
        for tag, dists in releases.items():
            storage.add(*dists, folder=tag)
            listed.append({"tag_name": tag, "draft": False, "assets": [_asset(root, tag, dist) for dist in dists]})

        def api(handler):
            path, _, query = handler.path.partition("?")
            if path.startswith("/download/"):
                tag, filename = path.split("/")[2:]
                return handler.reply(302, headers={"Location": f"{storage.root}/{tag}/-/{filename}?sig=SECRET"})
            if "application/json" not in handler.headers["Accept"]:
                return handler.reply(415)
            headers = {"Content-Type": "application/json; charset=utf-8"}
            if path == "/releases":
                start = int(query.removeprefix("page=") or 0)
                if start + per_page < len(listed):
                    headers["Link"] = f'<{root}/releases?page={start + per_page}>; rel="next"'
                return handler.serve(json.dumps(listed[start : start + per_page]).encode(), headers)
            release = next((one for one in listed if path == f"/releases/tags/{one['tag_name']}"), None)
            return handler.serve(json.dumps(release).encode(), headers) if release else handler.reply(404)

        def stored(handler):
            handler.record.path = handler.record.path.removesuffix("?sig=SECRET")
            return handler.headers.get("Range", "").startswith("bytes=-") and handler.reply(501)

        self.server.intercept, storage.intercept = api, stored

    @property
    def pages_asked(self):
        return [request.path for request in self.server.log if not request.path.endswith(".whl")]

    @property
    def wheels_read(self):
        return {request.path for request in self.server.log if request.path.endswith(".whl")}


def _asset(root, tag, dist):
    url = f"{root}/download/{tag}/{quote(dist.filename)}"
    when = dist.page.get("upload-time", "2020-01-01T00:00:00Z")
    asset = {"name": dist.filename, "state": "uploaded", "size": len(dist.data), "created_at": when}
    return asset | {"browser_download_url": url, "digest": f"sha256:{dist.sha256}"}
