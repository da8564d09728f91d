"""TLS, mutual TLS, and what it takes to listen beyond loopback."""

import http.client
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Server, census, layer, write

# Reserved for documentation, so no machine has it, and nothing ever listens there.
ELSEWHERE = "192.0.2.1:7410"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pem")

    def issue(name, *flags):
        openssl = Path(sys.executable).with_name("openssl")
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        subprocess.run(
            [openssl, "req", "-x509", *key, *files, *flags],
            cwd=folder,
            check=True,
            capture_output=True,
        )

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "-addext", "keyUsage=keyCertSign")
    issue("stranger")
    issue("client", *signed)
    issue("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    return folder


def identity(pem, name, prefix="--"):
    return [f"{prefix}cert", pem / f"{name}.pem", f"{prefix}key", pem / f"{name}.key"]


def https_status(server, pem, name=None, **headers):
    context = ssl.create_default_context(cafile=pem / "ca.pem")
    if name:
        context.load_cert_chain(pem / f"{name}.pem", pem / f"{name}.key")
    connection = http.client.HTTPSConnection(server.http, context=context)
    try:
        connection.request("GET", "/", headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_tls_covers_grpc_and_the_pages(pem, tmp_path, monkeypatch):
    with Server(tmp_path / "server", "--workers=1", *identity(pem, "server", "--tls-")) as server:
        ci = server.new_caller("ci", "submit")
        assert "without TLS? See --ca" in ci.client("list", status=3).stderr
        assert "with TLS?" in ci.client("list", "--tls", status=3).stderr
        assert (
            "not an unencrypted CERTIFICATE"
            in ci.client("list", "--ca", pem / "ca.key", status=2).stderr
        )
        monkeypatch.setenv("CENSUS_CA", str(pem / "ca.pem"))
        ci.client("submit", write(tmp_path / "repo", {"m.py": layer("return x")}), "--name=Layer")
        assert https_status(server, pem) == 401
        assert https_status(server, pem, Authorization=f"Bearer {ci.token}") == 200
        with pytest.raises((OSError, http.client.HTTPException)):
            ci.get("/")


def test_mutual_tls_admits_only_certificates_of_its_authority(pem, tmp_path):
    flags = [*identity(pem, "server", "--tls-"), "--tls-client-ca", pem / "ca.pem"]
    with Server(tmp_path / "server", "--workers=1", *flags) as server:
        trust = ["--ca", pem / "ca.pem"]
        server.client("list", *trust, *identity(pem, "client"))
        assert https_status(server, pem, "client") == 200
        for name in (None, "stranger"):
            server.client("list", *trust, *(identity(pem, name) if name else []), status=3)
            with pytest.raises(OSError):
                https_status(server, pem, name)


def test_listening_beyond_loopback_needs_tls_and_a_token_or_a_flag(pem, tmp_path):
    def said(flag, *flags, status):
        free = {"--listen": "127.0.0.1:0", "--http": "127.0.0.1:0"} | {flag: ELSEWHERE}
        words = [word for pair in free.items() for word in pair]
        return census("serve", "--data=data", "--workers=1", *words, *flags, status=status).stderr

    tls = identity(pem, "server", "--tls-")
    for flag in ("--listen", "--http"):
        assert "needs TLS (--tls-cert and --tls-key) and a token" in said(flag, status=2)
    assert "needs a token (--admin-token-file, or" in said("--listen", *tls, status=2)
    assert "cannot listen" in said("--listen", "--insecure", status=3)
    census("token", "create", "owner", "--role=admin", "--data=data")
    assert "give --insecure" in said("--http", status=2)
    assert "cannot listen" in said("--http", *tls, status=3)


@pytest.mark.parametrize(
    ("certificate", "key", "problem"),
    [
        ("absent.pem", "server.key", "cannot read"),
        ("server.key", "server.key", "is not a usable PEM certificate"),
        ("server.pem", "client.key", "is not the unencrypted PEM key of"),
    ],
)
def test_a_bad_certificate_is_named(pem, certificate, key, problem):
    flags = ["--tls-cert", pem / certificate, "--tls-key", pem / key]
    assert problem in census("serve", "--data=data", *flags, status=2).stderr
