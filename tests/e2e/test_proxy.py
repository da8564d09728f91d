"""Clients behind the shipped configuration of nginx, and clients whose server goes quiet."""

import contextlib
import signal
import socket
import subprocess

import pytest
from census.v1 import service_pb2 as api

from harness import CHECKOUT, Server, census, eventually, layer, next_message, start, write
from postgres import PROGRAMS

MAIN = """
daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  {site}
}}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxy(server, tmp_path):
    """Takes changes to the configuration, and returns the flags that reach the server through it."""
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        "server.key",
    ]
    name = ["-subj", "/CN=proxy", "-addext", "subjectAltName=IP:127.0.0.1"]
    issue = [PROGRAMS / "openssl", "req", "-x509", *key, *name, "-out", "server.pem"]
    subprocess.run(issue, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]

    def serve(changes):
        site = (CHECKOUT / "deploy/nginx/census.conf").read_text()
        places = {"127.0.0.1:7410": server.address, "127.0.0.1:7411": server.http}
        places |= {"listen 443": f"listen 127.0.0.1:{port}", "/etc/census": str(tmp_path)}
        for old, new in (places | changes).items():
            assert old in site
            site = site.replace(old, new)
        write(tmp_path, {"nginx.conf": MAIN.format(site=site)})
        command = [PROGRAMS / "nginx", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]
        nginx = stack.enter_context(subprocess.Popen(command))
        stack.callback(nginx.terminate)
        eventually(lambda: is_listening(port) or nginx.poll() is not None)
        return ["--server", f"127.0.0.1:{port}", "--ca", tmp_path / "server.pem"]

    with contextlib.ExitStack() as stack:
        yield serve


def test_a_large_upload_passes(proxy, server):
    root = server.checkout({"m.py": layer("return x") + "#" * 3_000_000})
    assert "1 implementation" in census("submit", root, "--name=Layer", *proxy({})).stdout


def test_a_proxys_limit_on_size_is_named(proxy, server):
    root = server.checkout({"m.py": layer("return x") + "# " * 1_500_000})
    flags = proxy({"client_max_body_size 0;": ""})
    assert (
        "client_max_body_size 0" in census("submit", root, "--name=Layer", *flags, status=3).stderr
    )


def test_a_stream_that_the_proxy_cuts_is_resumed(proxy, server):
    root = server.checkout(
        {"m.py": layer("return x", "import time\ntime.sleep(0.5)").replace("Layer", "Slow")}
    )
    flags = proxy({"grpc_read_timeout 60s": "grpc_read_timeout 1s"})
    done = census("submit", root, "--name=Slow", *flags)
    assert "Trying again" in done.stderr and "1 implementation" in done.stdout


def test_a_call_may_take_longer_than_the_proxy_waits(proxy, server):
    root = server.checkout(
        {"a.py": layer("import time\ntime.sleep(99)"), "b.py": layer("return x")}
    )
    flags = proxy({"grpc_read_timeout 60s": "grpc_read_timeout 20s"})
    done = census("diff", "a.py:Layer", "b.py:Layer", "--timeout=25", *flags, cwd=root, status=1)
    assert "Trying again" not in done.stderr and "timed out" in done.stdout


def test_an_administrators_calls_pass(proxy):
    assert "Erased" in census("admin", "collect", *proxy({})).stdout


def test_a_quiet_stream_has_heartbeats_if_it_asks(server):
    stream = server.stub.WatchCensus(api.WatchCensusRequest(name="Quiet", heartbeats=True))
    assert not next(stream).HasField("change")
    stream.cancel()


def test_a_stopped_server_does_not_hang_its_client(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        submission = server.submit({"a.py": layer("return x"), "b.py": layer("while 1: pass")})
        with start("wait", submission, "--server", server.address) as client:
            client.stdout.readline()
            server.process.send_signal(signal.SIGSTOP)
            try:
                assert "is not answering" in next_message(client)
            finally:
                client.kill()
                server.process.send_signal(signal.SIGCONT)
