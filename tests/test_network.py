"""pip's network settings: logins, certificates and proxies."""

import base64
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from kit.wheels import tree, wheel

KEYRING = """
import keyring.backend
class Ring(keyring.backend.KeyringBackend):
    priority = 1
    def get_password(self, service, user): return "s3cret" if user == "ann" and "127.0.0.1" in service else None
    def set_password(self, *_): pass
"""


@pytest.fixture
def guarded(index):
    expected = "Basic " + base64.b64encode(b"ann:s3cret").decode()
    index.add(wheel("demo"))
    index.intercept = lambda handler: handler.headers.get("Authorization") != expected and handler.reply(401)
    return index


def test_netrc(guarded, lock):
    assert "HTTP 401; it may need credentials" in lock("demo").err
    Path("netrc").write_text("machine 127.0.0.1 login ann password s3cret\n")
    assert "s3cret" not in lock("demo").text


@pytest.mark.parametrize(("provider", "code"), [("auto", 0), ("import", 0), ("subprocess", 0), ("disabled", 3)])
def test_keyring(guarded, provider, code):
    tree("ring", {"ring.py": KEYRING})
    Path("requirements.in").write_text("demo")
    variables = {"PYTHONPATH": "ring", "PYTHON_KEYRING_BACKEND": "ring.Ring", "PIP_KEYRING_PROVIDER": provider}
    variables["PATH"] = str(Path(sys.executable).parent)
    command = [sys.executable, "-m", "abisolve", "lock", "-i", guarded.url.replace("://", "://ann@")]
    assert subprocess.run(command, env=os.environ | variables).returncode == code


def test_pips_configuration_file_gives_way_to_its_variables(servers, lock, monkeypatch):
    first, second = servers(), servers()
    first.add(wheel("demo", "1.0"))
    second.add(wheel("demo", "2.0"))
    Path("pip.conf").write_text(f"[global]\nindex-url = {second.url}\n[install]\nindex_url = {first.url}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setenv("XDG_CONFIG_DIRS", "none")
    monkeypatch.delenv("PIP_INDEX_URL")
    assert lock("demo", "-n").out.count("demo==1.0") == 1
    monkeypatch.setenv("PIP_INDEX_URL", second.url)
    assert lock("demo", "-n").out.count("demo==2.0") == 1


@pytest.mark.parametrize("way", ["--cert", "PIP_CERT", "SSL_CERT_FILE", "--trusted-host", "--client-cert"])
def test_certificates(servers, lock, monkeypatch, way):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("client.example.org").private_key_and_cert_chain_pem.write_to_path("client.pem")
    options = []
    if way == "--client-cert":
        authority.configure_trust(context)
        context.verify_mode, options = ssl.CERT_REQUIRED, ["--cert=ca.pem"]
    server = servers(context)
    server.add(wheel("demo"))
    assert lock("demo", "-i", server.url, *options).code == 3
    if way.startswith("--"):
        options += [way, {"--cert": "ca.pem", "--client-cert": "client.pem"}.get(way, "127.0.0.1")]
    else:
        monkeypatch.setenv(way, "ca.pem")
    assert lock("demo", "-i", server.url, *options).pins == {"demo": "1.0"}


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy"])
def test_a_proxy(servers, lock, monkeypatch, variable):
    proxy, behind = servers(), servers()
    proxy.add(wheel("demo"))

    def forward(handler):
        handler.record.path = handler.record.path.removeprefix(behind.root)

    proxy.intercept = forward
    monkeypatch.setenv(variable, proxy.root)
    assert lock("demo", "-i", behind.url).pins == {"demo": "1.0"}
    assert not behind.log


@pytest.mark.parametrize(
    "option", ["-iann:s3cret@{}/simple", "-ihttp://ann:s3/cret@{}/simple", "--proxy=ann:s3cret@{}"]
)
def test_a_malformed_login_stays_out_of_messages(index, lock, option):
    index.intercept = lambda handler: handler.reply(401)
    outcome = lock("demo", option.format(index.root.removeprefix("http://")))
    assert (outcome.code > 1, "cret" in outcome.err) == (True, False)
