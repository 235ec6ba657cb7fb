"""The project managers that abisolve serves. Each has a row here, and a folder of its name under managers/."""

from typing import NamedTuple


class Tool(NamedTuple):
    """What is known of a project manager without loading its code."""

    name: str  # of its program and its folder. Its table is `[tool.NAME]`
    title: str  # as its makers spell it
    lock: str = ""  # the name of its lock, if that is not NAME.lock
    conda_manifest: str = ""  # for one that locks conda packages, the file that it takes in place of a pyproject.toml
    replaces_project: bool = False  # its table can state a project's dependencies, with no `[project]` table
    python_key: str = ""  # the key in its table that has the project's range of Pythons
    lock_python_key: str = ""  # and the key in its lock

    @property
    def lock_name(self) -> str:
        return self.lock or f"{self.name}.lock"


TOOLS = [
    Tool("uv", "uv", lock_python_key="requires-python"),
    Tool(
        "poetry",
        "Poetry",
        replaces_project=True,
        python_key="dependencies.python",
        lock_python_key="metadata.python-versions",
    ),
    Tool("pdm", "PDM"),
    Tool("pixi", "pixi", conda_manifest="pixi.toml"),
]


def tool_named(name: str) -> Tool:
    """The row of a manager."""
    return next(tool for tool in TOOLS if tool.name == name)


def tool_titles() -> list[str]:
    """The managers as a message names them."""
    return [tool.title for tool in TOOLS]


def conda_manifests() -> list[str]:
    """The names of the manifests that give a conda lock, such as pixi.toml."""
    return [tool.conda_manifest for tool in TOOLS if tool.conda_manifest]
