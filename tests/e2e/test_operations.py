"""Restarts, dead workers, caches, metrics and logs."""

import json
import os
import signal
import subprocess

import grpc
import pytest
from census.v1 import census_pb2
from census.v1 import service_pb2 as api

from harness import BIN, Server, census, children_of, eventually, layer, members_of, next_message

ASLEEP = layer("import time\ntime.sleep(3600)")


def distinct(count):
    return {f"{i}.py": layer(f"return x * {i + 2}") for i in range(count)}


def test_an_acknowledged_submission_survives_kill_9_and_the_client_resumes(tmp_path):
    with Server(tmp_path / "server", "--workers", 1) as first:
        root = first.checkout(distinct(30))
        command = [
            BIN / "census",
            "submit",
            root,
            "--name=Layer",
            "--format=json",
            "--server",
            first.address,
        ]
        with (tmp_path / "report").open("w") as report:
            client = subprocess.Popen(command, stdout=report, stderr=subprocess.PIPE, text=True)
        streamed = next_message(client)
        queued = first.submit({"m.py": layer("return x.exp()")})
        workers = children_of(first.process.pid)
        first.process.kill()
    eventually(lambda: not any(children_of(worker) for worker in workers))
    with Server(tmp_path / "server", listen=first.address) as second:
        streamed += client.stderr.read()
        assert client.wait() == 0
        assert len(members_of(json.loads((tmp_path / "report").read_text()))) >= 30
        results = [line for line in streamed.splitlines() if " Layer " in line]
        assert len(set(results)) == len(results) == 30
        assert [m.outcome for m in second.results(queued)] == [census_pb2.OUTCOME_COMPARED]
        assert "resumed" in second.log.read_text()


def test_a_dead_worker_is_replaced_and_its_job_is_not_blamed(tmp_path):
    with Server(tmp_path / "server", "--workers", 1) as server:
        submission = server.submit({"m.py": layer("return x", init="import time\ntime.sleep(0.2)")})
        eventually(lambda: server.count("scan") == 1 and server.jobs())
        [worker] = children_of(server.process.pid)
        os.kill(worker, signal.SIGKILL)
        assert [m.outcome for m in server.results(submission)] == [census_pb2.OUTCOME_COMPARED]
        assert server.metrics()["census_worker_restarts_total"] == 1
        os.kill(*children_of(server.process.pid), signal.SIGKILL)
        eventually(lambda: server.metrics()["census_worker_restarts_total"] == 2)


def test_work_done_or_in_flight_is_not_repeated(server):
    source = layer("return x * 1.25", init="import time\ntime.sleep(0.05)")
    fits, runs = server.count("fit"), server.count("run")
    copies = {f"copy{i}.py": f"# copy {i}\n{source}" for i in range(4)}
    first = [server.submit(copies) for _ in range(2)]
    members = [m for s in first for m in server.results(s)] + server.results(server.submit(copies))
    assert len(members) == 12 and len({member.id for member in members}) == 1
    assert (server.count("fit") - fits, server.count("run") - runs) == (1, 1)
    assert server.metrics()['census_cache_hits_total{step="run"}'] >= 11


def test_a_timeout_is_never_served_from_the_cache(server):
    slow = layer("return x * 1.5", init="import time\ntime.sleep(0.3)")
    assert server.one(slow, "Layer", "--timeout=0.1")["outcome"] == "OUTCOME_TIMED_OUT"
    assert server.one(slow)["outcome"] == "OUTCOME_COMPARED"


def test_a_cached_failure_follows_its_line(server):
    failing = layer("raise ValueError('moved')")
    lines = [
        server.one(padding + failing)["failure"]["location"]["line"] for padding in ("", "\n\n")
    ]
    assert lines[1] == lines[0] + 2


def test_declared_arguments_cost_no_fit(server):
    config = '[[implementation]]\nsymbol = "Layer"\nfit = false\ninit.dim = 3\ncall.x = { shape = [5] }\n'
    fits = server.count("fit")
    member = server.examine({"m.py": layer("return x * 7"), "census.toml": config})["m.py"]
    assert (member["bucket"], server.count("fit")) == ("1/float/float32[5]", fits)


def test_a_tiny_bucket_loses_nothing_and_a_full_server_says_so(tmp_path):
    flags = ["--workers", 1, "--bucket-capacity", 1, "--max-backlog", 1]
    with Server(tmp_path / "server", *flags) as server:
        assert len(server.results(server.submit(distinct(6)))) == 6
        blocking = server.submit({"a.py": ASLEEP, "b.py": ASLEEP})
        eventually(lambda: server.count("scan") == 2 and server.jobs())
        levels = server.metrics()
        assert (levels['census_intake_depth{step="fit"}'], levels["census_busy_workers"]) == (1, 1)
        with pytest.raises(grpc.RpcError) as error:
            server.submit(distinct(1))
        assert error.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        server.stub.CancelSubmission(api.CancelSubmissionRequest(id=blocking))


def test_metrics_and_json_logs_tell_what_happened(tmp_path):
    with Server(tmp_path / "server", "--workers", 1, "--log-format", "json") as server:
        submission = server.submit(
            {"a.py": layer("return x"), "b.py": layer("return x * 1"), "c.py": layer("1 / 0")}
        )
        server.results(submission)
        expected = {
            "census_submissions_total": 1,
            'census_jobs_total{outcome="compared"}': 2,
            'census_jobs_total{outcome="raised"}': 1,
            'census_wait_seconds_count{step="run"}': 2,
            'census_rpcs_total{code="OK",method="Submit"}': 1,
            "census_members": 3,
            "census_clusters": 1,
            "census_families": 1,
        }
        eventually(lambda: expected.items() <= server.metrics().items())
    assert server.process.returncode == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert sum(line.get("submission") == submission and "member" in line for line in lines) == 3


def test_a_taken_port_or_data_folder_is_a_clear_error(server, tmp_path):
    taken_folder = census("serve", "--data", server.folder / "data", status=3)
    assert "another censusd" in taken_folder.stderr
    flags = ["--workers=1", "--http", "", "--data", tmp_path / "data", "--listen", server.address]
    assert "cannot listen" in census("serve", *flags, status=3).stderr


def test_operators_can_add_packages(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/lab_ops.py").write_text("import os\nIMPORTED_BY = os.getpid()\n")
    source = layer("import lab_ops, os\nassert lab_ops.IMPORTED_BY == os.getppid()\nreturn x")
    with Server(tmp_path / "server", "--workers", 1) as server:
        assert server.one(source)["failure"]["missing_package"] == "lab_ops"
    flags = ["--workers", 1, "--python-path", tmp_path / "extra", "--preload", "lab_ops"]
    with Server(tmp_path / "server", *flags) as server:
        assert server.one(source)["outcome"] == "OUTCOME_COMPARED"


def test_workers_share_the_scan_of_a_large_repository(server):
    files = {f"{i:03}.py": "" for i in range(200)}
    files |= {"000.py": "def even(x):\n    return x", "001.py": "def odd(x):\n    return -x"}
    request = server.request(files, "even")
    request.names.extend(["odd", "neither"])
    request.repositories[0].declarations.add(path="003.py", symbol="odd")
    scans = server.count("scan")
    submission = server.events(server.stub.Submit(request).submission.id)[-1].submission
    assert server.count("scan") == scans + 2
    assert (submission.job_count, list(submission.censuses)) == (2, ["even", "odd"])
    unknown = [(name.name, name.path) for name in submission.unknown_names]
    assert unknown == [("neither", ""), ("odd", "003.py")]
