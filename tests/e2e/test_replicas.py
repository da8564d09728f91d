"""Several servers on one real PostgreSQL."""

import contextlib
import copy
import itertools
import json
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from census.v1 import service_pb2 as api

from harness import (
    Server,
    census,
    children_of,
    eventually,
    layer,
    members_of,
    refusal,
    start,
    write,
)
from kernels import NORM
from load import Load, kill
from postgres import PROGRAMS, Postgres, database, query

API = "--mode=api"
WORKER = ("--mode=worker", "--metrics=127.0.0.1:0")
_numbers = itertools.count()


def napping(seconds):
    """Without an array argument, it is called just once."""
    return {"m.py": f"import time\ndef f():\n    time.sleep({seconds})\n    return 1"}


def scaling(count):
    return {f"{k}.py": f"def f(x):\n    return x * {k}" for k in range(2, 2 + count)}


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def url(postgres):
    return database(postgres.url(), f"store{next(_numbers)}")


@pytest.fixture
def replica(url, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*flags):
            folder = tmp_path / f"replica{next(_numbers)}"
            server = Server(
                folder, "--workers=1", *flags, store=url, environment={"TMPDIR": str(folder)}
            )
            return stack.enter_context(server)

        yield start


def held(url):
    return int(query(url, "SELECT count(*) FROM tasks WHERE job > 0 AND holder IS NOT NULL"))


def summed(servers):
    return sum((Counter(server.metrics()) for server in servers), Counter())


@contextlib.contextmanager
def under_load(url, *servers):
    """Gives a function that waits for a few more submissions. The first server must last."""
    load = Load(*servers)
    threading.Thread(target=load.watch_census, daemon=True).start()
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load.submit_until_done, client) for client in range(4)]

        def progress():
            goal = len(load.streams) + 6
            eventually(lambda: len(load.streams) >= goal or any(c.done() for c in clients))

        try:
            yield progress
        finally:
            load.done.set()
    for client in clients:
        client.result()
    load.check(servers[0], lambda table: int(query(url, f"SELECT count(*) FROM {table}")))
    eventually(lambda: query(url, "SELECT count(*) FROM tasks") == "0")


def test_one_of_three_is_killed_under_load_and_nothing_is_lost_or_doubled(url, replica):
    with ThreadPoolExecutor() as pool:
        *survivors, victim = pool.map(replica, ["--lease=3"] * 3)
    with under_load(url, *survivors, victim) as progress:
        progress()
        assert victim.count("run") > 0
        # Stopped first, so that it surely dies with a task that it can't finish.
        while True:
            victim.process.send_signal(signal.SIGSTOP)
            if victim.jobs():
                break
            victim.process.send_signal(signal.SIGCONT)
            eventually(victim.jobs)
        kill(victim.process.pid)
        progress()
    assert all(server.count("run") > 0 for server in survivors)
    assert summed(survivors)["census_takeovers_total"] >= 1


def test_a_crash_of_postgres_is_survived(postgres, url, replica):
    front, worker = replica(API, "--metrics=127.0.0.1:0"), replica(*WORKER)
    scraper = copy.copy(front)
    scraper.http = front.ports["metrics"]
    with under_load(url, front) as progress:
        progress()
        postgres.crash()
        try:
            assert scraper.metrics()["census_store_up"] == 0
            error = refusal(front.stub.ListCensuses, api.ListCensusesRequest())
            assert error.code() == grpc.StatusCode.UNAVAILABLE
            assert error.details() == "the server can't reach its store"
        finally:
            postgres.start()
        progress()
    assert summed([front, worker])["census_store_up"] == 2
    assert "the store is back" in worker.log.read_text()


def test_an_outage_longer_than_a_jobs_retries_does_not_fail_it(postgres, url, replica):
    server = replica("--metrics=127.0.0.1:0")
    submission = server.submit(napping(1), "f")
    eventually(lambda: held(url))
    server.http = server.ports["metrics"]
    postgres.crash()
    try:
        eventually(lambda: server.metrics()['census_faults_total{cause="store"}'] > 5)
    finally:
        postgres.start()
    assert len(server.results(submission)) == 1


def test_a_frozen_replicas_job_is_taken_over_and_answered_once(url, replica):
    front, frozen = replica(API), replica(*WORKER, "--lease=1")
    submission = front.submit(napping(2), "f")
    eventually(lambda: held(url) and frozen.count("fit") and frozen.jobs())
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        heir = replica(*WORKER)
        events = front.events(submission)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.metrics()["census_busy_workers"] == 0)
    assert heir.metrics()["census_takeovers_total"] == 1
    finished = 'census_jobs_total{outcome="fixture_only"}'
    assert (frozen.metrics()[finished], heir.metrics()[finished]) == (0, 1)
    assert front.events(submission) == events

    # It is a replica like any other again.
    kill(heir.process.pid)
    assert len(front.results(front.submit(scaling(1), "f"))) == 1


@contextlib.contextmanager
def locked(url, table):
    command = [PROGRAMS / "psql", "-XAtq", url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as psql:
        print(f"BEGIN; LOCK TABLE {table}; SELECT 1;", file=psql.stdin, flush=True)
        assert psql.stdout.readline() == "1\n"
        yield


def test_an_answer_that_is_under_way_as_its_job_is_taken_over_is_discarded(url, replica):
    server = replica()
    with locked(url, "probe_values"):
        submission = server.submit(scaling(1), "f")
        eventually(lambda: server.count("run"))
        query(url, "UPDATE tasks SET holder = 1, lease_end = 'infinity'")
    eventually(lambda: server.metrics()["census_late_answers_total"] == 1)
    assert query(url, "SELECT count(*) FROM probe_values") == "0"
    query(url, "UPDATE tasks SET lease_end = now()")
    assert len(server.results(submission)) == 1


def test_metrics_answer_while_the_store_hangs(url, replica):
    server = replica(*WORKER)
    with locked(url, "members"):
        assert server.metrics()["census_store_up"] == 0
    eventually(lambda: server.metrics()["census_store_up"] == 1)


def test_a_replica_whose_workers_cannot_start_leaves_its_work_to_others(url, replica):
    front, sick = replica(API), replica(*WORKER, "--lease=3600")
    submission = front.submit(napping(2), "f")
    eventually(lambda: held(url) and sick.jobs())
    # A new worker needs a folder in there.
    sick.folder.rename(sick.folder.with_name("gone"))
    kill(children_of(sick.process.pid)[0])
    eventually(lambda: sick.metrics()['census_faults_total{cause="other"}'] > 6)
    assert held(url) == 0
    replica(*WORKER)
    assert len(front.results(submission)) == 1


def test_a_job_that_outlasts_too_many_replicas_fails_its_submission(url, replica):
    front, worker = replica(API), replica(*WORKER)
    submission = front.submit(napping(60), "f")
    eventually(lambda: held(url))
    query(url, "UPDATE tasks SET holder = 1, lease_end = now(), takeovers = 4")
    assert "too many replicas went silent" in front.events(submission)[-1].submission.error
    assert worker.metrics()["census_takeovers_total"] == 1


def test_a_cancellation_and_a_stop_reach_across_replicas(url, replica):
    front, worker = replica(API), replica(*WORKER, "--lease=3600")
    submission = front.submit(napping(3000), "f", timeout={"seconds": 3600})
    eventually(lambda: held(url) and worker.jobs())
    front.stub.CancelSubmission(api.CancelSubmissionRequest(id=submission))
    eventually(lambda: not worker.jobs())

    front.submit(napping(2000), "f", timeout={"seconds": 3600})
    eventually(lambda: held(url))
    worker.process.terminate()
    assert worker.process.wait() == 0
    assert held(url) == 0
    assert front.stub.GetServerInfo(api.GetServerInfoRequest()).worker_count == 0


def test_an_api_replica_has_workers_elsewhere_do_everything(replica, tmp_path):
    front, second = replica(API, "--max-submissions=2"), replica(API)
    early = [server.submit(scaling(3), "f") for server in (front, second)]
    assert "--max-submissions" in refusal(front.submit, scaling(1), "f").details()
    assert summed([front, second])['census_backlog{device="any"}'] == 2
    assert json.loads(second.get("/activity.json").text)["waiting_submissions"] == 2
    write(tmp_path, scaling(2))
    idle = second.client("diff", "2.py:f", "3.py:f", "--deadline=1", status=3)
    assert "no replica has workers" in idle.stderr

    worker = replica(*WORKER)
    assert set(worker.ports) == {"metrics"} and worker.get("/").status == 404
    assert [len(second.results(submission)) for submission in early] == [3, 3]
    assert not front.jobs() and front.count("run") == 0
    figures = summed([front, second, worker])
    assert (figures["census_members"], figures["census_workers"]) == (3, 1)
    assert (figures["census_submissions_total"], figures['census_backlog{device="any"}']) == (2, 0)
    info = front.stub.GetServerInfo(api.GetServerInfoRequest())
    assert (info.worker_count, len(info.profiles)) == (1, 1) and "seccomp" in info.sandbox

    assert "3.py:2" in front.client("diff", "2.py:f", "3.py:f", status=1).stdout
    assert (
        "no class or function named 'g'"
        in front.client("diff", "2.py:f", "3.py:g", status=2).stderr
    )
    assert json.loads(front.client("match", "2.py:f", "--format=json").stdout)["matches"]
    on_gpu = refusal(front.submit, scaling(1), "f", device="DEVICE_CUDA")
    assert "no replica has one" in on_gpu.details()
    assert "pg_dump" in front.client("admin", "backup", "b.db", status=2).stderr

    # Another replica speaks for the store once this one has gone.
    kill(front.process.pid)
    eventually(lambda: summed([second, worker])["census_members"] == 3)


def test_a_token_holds_on_every_replica(replica):
    first, second = replica(API), replica(API)
    reader = second.holding(first.new_caller("reader", "read").token)
    assert (second.get("/").status, reader.get("/").status) == (401, 200)
    census("token", "revoke", "reader", *first.store)
    assert reader.get("/").status == 401


def answers(server):
    questions = [("show", "f"), ("corrections", "list"), ("token", "list")]
    return [json.loads(server.client(*words, "--format=json").stdout) for words in questions]


def test_a_copy_keeps_results_tokens_cursors_and_unfinished_work(url, replica, tmp_path):
    data = tmp_path / "old/data"
    command = ["admin", "copy", "--data", data, "--store", url]
    assert "there is no store" in census(*command, status=2).stderr
    with Server(tmp_path / "old", "--workers=1") as old:
        old.new_caller("gone", "read")
        census("token", "revoke", "gone", *old.store)
        old = old.new_caller("owner", "admin")
        done = old.submit(scaling(3), "f")
        events = old.events(done)
        old.client("corrections", "report", "--name=f", "--text", "A remark")
        before = answers(old)
        running = old.submit(napping(2), "f")
        eventually(
            lambda: (
                old.stub.GetSubmission(api.GetSubmissionRequest(id=running)).submission.job_count
            )
        )
        queued = old.submit({"q.py": "def g(x):\n    return -x"}, "g")
        assert "another censusd" in census(*command, status=3).stderr
    assert "Copied" in census(*command).stdout
    assert "Copy into an empty database" in census(*command, status=2).stderr

    new = replica(API).holding(old.token)
    assert answers(new) == before
    assert new.events(done, events[1].cursor) == events[2:]
    assert len(members_of(before[0])) == 3
    replica(*WORKER)
    assert [len(new.results(submission)) for submission in (running, queued)] == [1, 1]
    assert len(new.results(new.submit(scaling(4), "f"))) == 4
    new.client("corrections", "report", "--name=f", "--text", "Another")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--store=mysql://u:hunter2@db/x"], 2, "--store takes postgresql://"),
        (["--store=postgresql://u:hunter2%zz@/x"], 2, "percent-encoded"),
        (["--store=postgresql://u:x@hunter2@/x?host={folder}"], 2, "percent-encoded"),
        (["--store=postgresql://u:x/hunter2@/x?host={folder}"], 2, "percent-encoded"),
        (["--store=postgresql://?password=x@hunter2/x?host={folder}"], 2, "percent-encoded"),
        (["--store=postgresql://u:hunter2@/x?host={folder}"], 3, "cannot open the store"),
        (["--mode=worker"], 2, "require --store"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_without_its_password(flags, status, cause, tmp_path):
    done = census("serve", *(flag.format(folder=tmp_path) for flag in flags), status=status)
    assert cause in done.stderr and "hunter2" not in done.stderr


def test_kernels_and_code_that_needs_a_gpu_wait_for_a_replica_that_has_one(replica, url, tmp_path):
    server = replica()
    info = api.GetServerInfoResponse(worker_count=1, device="DEVICE_CUDA").SerializeToString()
    state = (bytes([10, len(info)]) + info).hex()
    query(url, f"INSERT INTO replicas (id, lease_end, state) VALUES (7, 'infinity', '\\x{state}')")
    files = {"a.py": layer("return x"), "b.py": NORM, "c.py": layer("assert x.is_cuda\nreturn x")}

    def waiting():
        return int(query(url, "SELECT count(*) FROM tasks WHERE needs_gpu = 1 AND holder IS NULL"))

    assert len(server.examine(files, "Layer", "--device=cpu")) == 3
    server.submit(files)
    eventually(lambda: waiting() == 2 and query(url, "SELECT count(*) FROM tasks").strip() == "2")
    write(tmp_path, files)
    diff = start("diff", "a.py:Layer", "c.py:Layer", "--server", server.address)
    eventually(lambda: waiting() == 3)
    diff.terminate()
    diff.communicate()
