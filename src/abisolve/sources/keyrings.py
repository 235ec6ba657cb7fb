"""Logins from the `keyring` package, or from its command."""

from __future__ import annotations

from importlib import import_module

from abisolve.errors import AccessError

PROVIDERS = ("auto", "disabled", "import", "subprocess")


def login(service: str, user: str | None, provider: str) -> tuple[str, str] | None:
    if provider in ("auto", "import"):
        try:
            keyring = import_module("keyring")
        except ImportError:
            pass
        else:
            try:
                found = keyring.get_credential(service, user)
            except Exception as error:  # each backend has errors of its own
                if provider == "auto":
                    return None
                raise AccessError(f"the keyring failed for {service}: {type(error).__name__}") from error
            return (found.username, found.password) if found else None
    return _by_command(service, user) if provider in ("auto", "subprocess") and user else None


def _by_command(service: str, user: str) -> tuple[str, str] | None:
    import subprocess

    try:
        done = subprocess.run(["keyring", "get", "--", service, user], capture_output=True, text=True, input="")
    except OSError:
        return None
    return (user, done.stdout.rstrip("\r\n")) if done.returncode == 0 and done.stdout.strip() else None
