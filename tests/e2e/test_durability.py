"""Stops, faults of the service, full disks, and stores of earlier versions."""

import contextlib
import hashlib
import os
import resource
import signal
import sqlite3
import subprocess
from pathlib import Path

import grpc
import pytest
from census.v1 import census_pb2, submission_pb2
from census.v1 import service_pb2 as api

from harness import Server, census, children_of, eventually, is_running, layer, refusal

COMPARED = census_pb2.OUTCOME_COMPARED
NOT_SERVING = b"\x08\x02"


@pytest.fixture
def gate(tmp_path):
    """A file that jobs can see. WAITING's constructor goes on once it exists."""
    (tmp_path / "packages").mkdir()
    return tmp_path / "packages/open"


def waiting(gate, factor=2):
    wait = f"import os, time\nopen('waiting', 'w')\nwhile not os.path.exists({str(gate)!r}):\n    time.sleep(0.01)"
    return {"m.py": layer(f"return x * {factor}", init=wait)}


def waiting_job(server):
    def find():
        with contextlib.suppress(OSError):
            return next(
                (job for job in server.jobs() if os.path.exists(f"/proc/{job}/cwd/waiting")), None
            )

    return eventually(find)


def query(server, sql):
    with contextlib.closing(sqlite3.connect(server.folder / "data/census.db")) as store:
        return store.execute(sql).fetchone()[0]


def test_sigterm_turns_health_off_and_lets_the_running_step_finish(tmp_path, gate):
    with Server(tmp_path / "server", "--workers=1", "--drain-timeout=600") as server:
        request = server.request(waiting(gate))
        declared = {
            "init": [{"name": "dim", "value": {"python": "8"}}],
            "call": [{"name": "x", "value": {"array": {"shape": [8], "dtype": "float32"}}}],
        }
        request.repositories[0].declarations.add(symbol="Layer", skip_fit=True, arguments=declared)
        running = server.stub.Submit(request).submission.id
        waiting_job(server)
        queued = server.submit({"m.py": layer("return -x")})
        server.process.terminate()
        eventually(
            lambda: server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == NOT_SERVING
        )
        assert refusal(server.submit, waiting(gate, 3)).code() == grpc.StatusCode.UNAVAILABLE
        assert (
            server.stub.GetSubmission(api.GetSubmissionRequest(id=running)).submission.job_count
            == 1
        )
        gate.touch()
        assert server.process.wait() == 0
    assert query(server, "SELECT count(*) FROM members") == 1
    with Server(tmp_path / "server", "--workers=1") as server:
        assert [len(server.results(submission)) for submission in (running, queued)] == [1, 1]


def test_a_stop_waits_neither_for_an_endless_job_nor_for_a_stuck_worker(tmp_path, gate):
    with Server(tmp_path / "server", "--workers=1", "--drain-timeout=1") as server:
        submission = server.submit(waiting(gate))
        job, [worker] = waiting_job(server), children_of(server.process.pid)
        os.kill(worker, signal.SIGSTOP)
        server.process.terminate()
        assert server.process.wait(timeout=100) == 0
        eventually(lambda: not is_running(worker) and not is_running(job))
    gate.touch()
    with Server(tmp_path / "server", "--workers=1") as server:
        assert [member.outcome for member in server.results(submission)] == [COMPARED]


def test_a_worker_in_an_endless_import_does_not_outlive_the_server(tmp_path, gate):
    gate.with_name("endless.py").write_text(
        f"import time\nopen({str(gate)!r}, 'w')\ntime.sleep(999)"
    )
    with Server(
        tmp_path / "server", "--workers=1", "--python-path", gate.parent, "--preload=endless"
    ) as server:
        server.submit({"m.py": layer("import endless")})
        eventually(gate.exists)
        [worker] = children_of(server.process.pid)
        server.process.kill()
        eventually(lambda: not is_running(worker))


def test_a_job_that_is_killed_from_outside_is_not_blamed(server, gate):
    submission = server.submit(waiting(gate))
    os.kill(waiting_job(server), signal.SIGKILL)
    gate.touch()
    assert [member.outcome for member in server.results(submission)] == [COMPARED]
    suicide = server.one(layer("import os\nos.kill(os.getpid(), 9)"))
    assert "SIGKILL" in suicide["failure"]["message"]


def test_a_lasting_fault_fails_the_submission_and_is_neither_stored_nor_cached(tmp_path):
    (tmp_path / "tmp").mkdir()
    files = {"m.py": layer("return x")}
    with Server(
        tmp_path / "server", "--workers=1", environment={"TMPDIR": str(tmp_path / "tmp")}
    ) as server:
        (tmp_path / "tmp").rename(tmp_path / "away")
        ended = server.events(server.submit(files))[-1].submission
        assert ended.state == submission_pb2.SUBMISSION_STATE_FAILED and "TMPDIR" in ended.error
        assert server.metrics()['census_faults_total{cause="other"}'] == 5
        assert [
            query(server, f"SELECT count(*) FROM {table}") for table in ("members", "cache")
        ] == [0, 0]
        (tmp_path / "away").rename(tmp_path / "tmp")
        assert [member.outcome for member in server.results(server.submit(files))] == [COMPARED]


def with_small_disk(folder):
    """A wrapper under which a program finds 8 MB mounted there."""
    script = f'mount -t tmpfs -o size=8m small {folder} && exec "$@"'
    wrapper = ["unshare", "-rm", "sh", "-c", script, "sh"]
    if subprocess.run([*wrapper, "true"], check=False).returncode != 0:
        pytest.skip("a test can't have a file system of its own here")
    return wrapper


@contextlib.contextmanager
def filled(server, folder):
    filler = Path(f"/proc/{server.process.pid}/root{folder}/filler")
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(16 << 20))
    yield
    filler.unlink()


@contextlib.contextmanager
def unable_to_grow(server, folder):
    _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    size = (folder / "census.db-wal").stat().st_size
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, hard))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (hard, hard))


@pytest.mark.parametrize("without_room", [filled, unable_to_grow])
def test_a_full_disk_is_a_clear_error_and_work_resumes(tmp_path, gate, without_room):
    data = tmp_path / "server/data"
    data.mkdir(parents=True)
    wrapper = with_small_disk(data) if without_room is filled else ()
    with Server(tmp_path / "server", "--workers=1", under=wrapper) as server:
        request = server.request({"m.py": layer("return x")})
        accepted = server.submit(waiting(gate))
        waiting_job(server)
        with without_room(server, data):
            gate.touch()
            content = os.urandom(1 << 20)
            chunk = api.UploadFilesRequest(
                sha256=hashlib.sha256(content).hexdigest(), data=content, last=True
            )
            for error in (
                refusal(server.stub.Submit, request),
                refusal(server.stub.UploadFiles, iter([chunk])),
            ):
                assert (
                    error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
                    and "disk is full" in error.details()
                )
                assert ("grpc-retry-pushback-ms", "5000") in error.trailing_metadata()
            # More often than any other fault is tried.
            eventually(lambda: server.metrics()['census_faults_total{cause="full_disk"}'] > 5)
            server.client("list")
        for submission in (accepted, server.stub.Submit(request).submission.id):
            assert [member.outcome for member in server.results(submission)] == [COMPARED]
        server.client("admin", "backup", "copy.db")
    census("admin", "restore", "copy.db", "--data=checked")


def test_a_full_scratch_disk_is_waited_out_and_is_no_outcome(tmp_path):
    (tmp_path / "tmp").mkdir()
    writes = {"m.py": layer("with open('file', 'w') as file:\n    file.write('text')\nreturn x")}
    environment = {"TMPDIR": str(tmp_path / "tmp")}
    with Server(
        tmp_path / "server",
        "--workers=1",
        under=with_small_disk(tmp_path / "tmp"),
        environment=environment,
    ) as server:
        with filled(server, tmp_path / "tmp"):
            submission = server.submit(writes)
            eventually(lambda: server.metrics()['census_faults_total{cause="full_disk"}'] >= 1)
        assert [member.outcome for member in server.results(submission)] == [COMPARED]
        pretends = server.one(layer("raise OSError(28, 'No space left on device')"))
        assert pretends["outcome"] == "OUTCOME_RAISED"
