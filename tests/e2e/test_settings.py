"""Every option of the server is a flag, a variable and a key of its config file."""

import json
import os
import re

import grpc
import pytest
from census.v1 import service_pb2 as api

from harness import CHECKOUT, Server, census, connect, eventually, refusal, write


def serve(*flags, status=2, **variables):
    return census("serve", *flags, status=status, env=os.environ | variables).stderr


def health_of(address):
    """1 is SERVING, and 2 is NOT_SERVING."""
    with connect(address) as channel:
        return channel.unary_unary("/grpc.health.v1.Health/Check")(b"")[-1]


def options():
    listed = re.findall(r"^ +--([a-z-]+)", census("serve", "--help").stdout, re.MULTILINE)
    return sorted(set(listed) - {"help", "version", "config"})


def test_every_option_is_a_key_and_a_variable_and_is_documented(tmp_path, monkeypatch):
    monkeypatch.delenv("CENSUS_DEVICE", raising=False)
    assert len(options()) > 30
    manual = (CHECKOUT / "docs/reference/server.md").read_text()
    takes_any_text = {"listen", "http", "health", "metrics", "data", "store", "preload"}
    for name in options():
        assert f"`--{name}`" in manual
        # Keys are taken in the alphabet's order, so the last ends a run that gets that far.
        write(tmp_path, {"c.toml": f'{name} = "?"\nzzz = 1'})
        said = serve("--config=c.toml")
        if name in takes_any_text or name.startswith(("tls-", "admin-")):
            assert "c.toml:2: 'zzz' is no option" in said
        else:
            assert said.startswith("c.toml:1: ") and f"--{name}" in said
            variable = "CENSUS_" + name.upper().replace("-", "_")
            assert serve(**{variable: "?"}).startswith(f"{variable}: ")


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    config = "timeout = 11\njob-memory = 111\nworkers = 3\npublic_read = true\npreload = []\n"
    write(tmp_path, {"c.toml": config + 'log-format = "json"\ngpu-memory-share = 0.5\n'})
    variables = {
        "CENSUS_CONFIG": "c.toml",
        "CENSUS_JOB_MEMORY": "222",
        "CENSUS_WORKERS": "2",
        "CENSUS_STORE": "beaten by --data",
    }
    with Server(tmp_path / "s", "--workers=1", environment=variables | {"CENSUS_LEASE": ""}) as s:
        s.new_caller("anyone", "admin")
        info = s.stub.GetServerInfo(api.GetServerInfoRequest())
        assert (info.default_timeout.seconds, info.job_memory_mib, info.worker_count) == (
            11,
            222,
            1,
        )
        assert json.loads(s.log.read_text().splitlines()[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("workers = 1\nlisten = 127.0.0.1:1", "c.toml:2: "),
        ("[server]\nworkers = 1", "outside any table"),
        ("private = true", "'private' is no option"),
        ("workers = [1, 2]", "c.toml:1: "),
        ("log-level = 'info'\nlog_level = 'error'", "is given twice"),
        ("workers = 1".encode("utf-16"), "not UTF-8"),
        ("tls-cert = 'a.pem'", "--tls-cert requires --tls-key"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause, tmp_path):
    write(tmp_path, {"c.toml": text})
    assert cause in serve("--config=c.toml")


def test_a_missing_file_is_refused():
    assert "cannot read the config file absent.toml" in serve(CENSUS_CONFIG="absent.toml")


def test_a_private_server_keeps_out_of_the_public_ones_settings(tmp_path):
    write(tmp_path, {"m.py": "def f(x):\n    return x"})
    public = {
        "CENSUS_STORE": f"postgresql:///none?host={tmp_path}",
        "CENSUS_MODE": "api",
        "CENSUS_DATA": str(tmp_path / "data"),
        "CENSUS_TLS_CERT": "absent.pem",
        "CENSUS_TLS_KEY": "absent.key",
        "CENSUS_METRICS": "nonsense",
        "CENSUS_ADMIN_TOKEN_FILE": "absent",
        "CENSUS_WORKERS": "1",
    }
    assert "1 implementation" in census("run", "m.py", "--name=f", env=os.environ | public).stdout
    assert not (tmp_path / "data").exists()
    census("token", "create", "a", "--role=read", "--data=named", env=os.environ | public)
    assert (tmp_path / "named/census.db").exists()


def test_the_admins_secret_comes_from_a_file_and_probes_need_none(tmp_path):
    write(tmp_path, {"short": "hunter2\n", "token": "s" * 32 + "\r\n"})
    refused = serve("--data=d", "--admin-token-file=short")
    assert "openssl rand" in refused and "hunter2" not in refused
    flags = ["--health=127.0.0.1:0", "--metrics=127.0.0.1:0", "--admin-token-file=token"]
    with Server(tmp_path / "s", "--workers=1", "--drain-timeout=600", *flags) as server:
        admin = server.holding("s" * 32)
        assert admin.stub.GetServerInfo(api.GetServerInfoRequest()).caller == "admin"
        assert server.get("/metrics").status == 401
        server.http = server.ports["metrics"]
        assert server.metrics()["census_store_up"] == 1 and server.get("/").status == 404
        with connect(server.ports["health"]) as channel:
            other = channel.unary_unary("/census.v1.CensusService/GetServerInfo")
            assert refusal(other, b"").code() == grpc.StatusCode.UNIMPLEMENTED

        assert health_of(server.ports["health"]) == 1
        admin.submit({"m.py": "import time\ndef f():\n    time.sleep(50)"}, "f")
        eventually(lambda: server.count("scan") and server.jobs())
        server.process.terminate()
        eventually(lambda: health_of(server.ports["health"]) == 2)
