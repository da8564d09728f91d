"""A client whose server is slow, full, away or restarted."""

import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from census.v1 import service_pb2 as api
from census.v1 import service_pb2_grpc

from harness import Server, census, eventually, layer, members_of, next_message, start, write


class Busy(service_pb2_grpc.CensusServiceServicer):
    """Refuses twice, as a proxy in front of a full server might."""

    def __init__(self):
        self.tokens = []

    def ListCensuses(self, request, context):
        self.tokens.append(dict(context.invocation_metadata()).get("authorization"))
        if self.tokens[-1] != "Bearer secret":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "unknown token")
        if len(self.tokens) < 3:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")
        return api.ListCensusesResponse()


@pytest.fixture
def busy():
    servicer, server = Busy(), grpc.server(ThreadPoolExecutor(2))
    service_pb2_grpc.add_CensusServiceServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield servicer
    server.stop(0)


def test_the_address_and_token_come_from_the_environment_or_flags(busy):
    variables = os.environ | {"CENSUS_SERVER": busy.address, "CENSUS_TOKEN": "secret"}
    assert census("list", env=variables).stderr.count("Trying again") == 1
    assert busy.tokens == ["Bearer secret"] * 3
    refused = census("list", "--token=other", env=variables, status=2)
    assert "CENSUS_TOKEN" in refused.stderr and "other" not in refused.stderr
    assert busy.tokens[3:] == ["Bearer other"]


def test_a_client_waits_for_its_server_and_resumes_after_a_restart(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = f"127.0.0.1:{placeholder.getsockname()[1]}"
    slow = "import time\ntime.sleep(0.1)\nreturn x * {}"
    root = write(tmp_path / "repo", {f"m{i}.py": layer(slow.format(i + 1)) for i in range(3)})
    client = start(
        "submit", root, "--name=Layer", "--server", address, "--deadline=300", "--format=json"
    )
    assert "Trying again" in next_message(client)
    with Server(tmp_path / "server", "--workers=1", listen=address) as server:
        first = next_message(client)
        server.process.kill()
    with Server(tmp_path / "server", "--workers=1", listen=address):
        lines = [first, *client.stderr]
        report = json.loads(client.stdout.read())
    assert client.wait() == 0 and len(members_of(report)) == 3
    assert sorted(line.split()[-1] for line in lines if " Layer " in line) == [
        f"repo/m{i}.py:5" for i in range(3)
    ]


def test_wait_outlasts_a_restart_without_a_deadline(tmp_path):
    address = f"unix:{tmp_path}/grpc"
    with Server(tmp_path / "server", "--workers=1", listen=address) as server:
        slow = "import time\ntime.sleep(0.05)\nreturn x * {}"
        submission = server.submit({f"m{i}.py": layer(slow.format(i + 1)) for i in range(3)})
        client = start("wait", submission, "--server", address)
        client.stdout.readline()
        server.process.kill()
    # Longer than a client waits for a server that has never answered.
    with pytest.raises(subprocess.TimeoutExpired):
        client.wait(timeout=7)
    with Server(tmp_path / "server", "--workers=1", listen=address):
        assert client.wait() == 0


def test_detach_and_wait_are_the_two_halves_of_submit(server):
    root = server.checkout({"m.py": layer("return x + 1")})
    submission = server.client("submit", root, "--name=Layer", "--detach").stdout.strip()
    waited = server.client("wait", submission, "--format=json").stdout
    assert json.loads(waited) == json.loads(server.client("show", "Layer", "--format=json").stdout)
    assert "no submission 'x'" in server.client("wait", "x", status=2).stderr
    typo = server.client("submit", root, "--name=Layr", "--detach").stdout.strip()
    assert "Did you mean Layer" in server.client("wait", typo, status=2).stderr


def test_the_deadline_ends_the_wait_and_not_the_work(server):
    root = server.checkout({"m.py": layer("while True:\n    pass")})
    submission = server.client("submit", root, "--name=Layer", "--detach").stdout.strip()
    eventually(server.jobs)
    late = server.client("wait", submission, "--deadline=0.5", status=3)
    assert f"the deadline passed. The work goes on: census wait {submission}" in late.stderr
    assert server.jobs()
    server.stub.CancelSubmission(api.CancelSubmissionRequest(id=submission))
    assert "was cancelled" in server.client("wait", submission, status=3).stderr
