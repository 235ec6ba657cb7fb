"""Logins from the `keyring` package, or from its command."""

import json
import os
import subprocess
from contextlib import suppress
from importlib import import_module

from abisolve.model.errors import AccessError

_USAGE_ERROR = 2


def login(service: str, user: str | None, provider: str) -> tuple[str, str] | None:
    """The user and password that the keyring has for a service. `provider` is as pip's `--keyring-provider`."""
    keyring = None
    if provider in ("auto", "import"):
        with suppress(ImportError):
            keyring = import_module("keyring")
    if keyring is None:
        return _by_command(service, user) if provider in ("auto", "subprocess") else None
    try:
        found = keyring.get_credential(service, user)
    except Exception as error:  # each backend raises other errors
        if provider == "auto":
            return None
        raise AccessError(f"the keyring failed for {service}: {type(error).__name__}") from error
    return (found.username, found.password) if found else None


def _by_command(service: str, user: str | None) -> tuple[str, str] | None:
    """A login from the `keyring` command. Its mode `creds`, from 25.2.1 on, needs no user's name."""
    names = [service, user] if user else [service]
    code, answer = _run("--mode=creds", "--output=json", "get", "--", *names)
    if code == _USAGE_ERROR and user:
        code, answer = _run("get", "--", service, user)
        return (user, answer) if code == 0 and answer else None
    if code != 0:
        return None
    try:
        found = json.loads(answer)
        return str(found["username"]), str(found["password"])
    except (ValueError, LookupError, TypeError):
        # The parser's error holds the answer, which may be a password.
        raise AccessError(f"the keyring command's answer for {service} is not a login in JSON") from None


def _run(*arguments: str) -> tuple[int, str]:
    """The exit code and the output of the keyring command."""
    variables = os.environ | {"PYTHONIOENCODING": "utf-8"}
    try:
        done = subprocess.run(["keyring", *arguments], capture_output=True, input=b"", env=variables)
    except OSError:
        return 1, ""
    return done.returncode, done.stdout.decode("utf-8", "replace").rstrip("\r\n")
