"""Following one's own work, and sharing the workers with others."""

import json
import os
import signal
from pathlib import Path

import pytest
import torch
from census.v1 import service_pb2 as api

import archives
from harness import Server, census, eventually, layer, members_of, start, write

ASLEEP = layer("import time\ntime.sleep(3600)")


def test_many_submissions_take_no_more_turns_than_one(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        many, few = server.new_caller("many", "submit"), server.new_caller("few", "submit")
        blocking = few.submit({"m.py": ASLEEP})
        eventually(server.jobs)
        for i in range(12):
            last = many.submit({"m.py": layer(f"return x * {i}")})
        own = few.submit({f"{i}.py": layer(f"return x + {i}") for i in range(2)})
        few.client("cancel", blocking)
        few.events(own)
        many.events(last)
        history = few.stub.WatchCensus(api.WatchCensusRequest(name="Layer"))
        order = [next(history).change.member.sources[0].submitter for _ in range(14)]
        history.cancel()
        assert order[:7].count("few") == 2, order


def test_a_submitter_lists_and_cancels_only_its_own(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        mine, other = server.new_caller("mine", "submit"), server.new_caller("other", "submit")
        done = mine.submit({"m.py": layer("return x")}, repository="first")
        mine.events(done)
        running = mine.submit({"m.py": ASLEEP}, repository="second")
        lines = mine.client("submissions").stdout.splitlines()
        assert [(line.split()[0], line.split()[-1]) for line in lines] == [
            (running, "second"),
            (done, "first"),
        ]
        unfinished = json.loads(mine.client("submissions", "--unfinished", "--format=json").stdout)
        assert [submission["id"] for submission in unfinished["submissions"]] == [running]
        page = mine.stub.ListSubmissions(api.ListSubmissionsRequest(page_size=1))
        rest = mine.stub.ListSubmissions(
            api.ListSubmissionsRequest(page_token=page.next_page_token)
        )
        assert [submission.id for submission in rest.submissions] == [done]

        assert other.client("submissions").stdout == ""
        other.client("cancel", running, status=2)
        assert "cancelled" in mine.client("cancel", running).stdout


def test_ctrl_c_says_how_to_go_on(server):
    root = server.checkout({"a.py": layer("return x"), "b.py": ASLEEP})
    words = ["submit", root, "--name=Layer", "--server", server.address]
    # It may be ignored where the tests run.
    with start(*words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as client:
        client.stdout.readline()
        client.send_signal(signal.SIGINT)
        said = client.stderr.read()
    submission = server.client("submissions", "--unfinished").stdout.split()[0]
    assert client.returncode == -signal.SIGINT and f"census cancel {submission}" in said
    server.client("cancel", submission)


@pytest.mark.parametrize("folder", ["t" * 200, "a#b?c%20 d"])
def test_a_private_server_starts_under_any_tmpdir(tmp_path, folder):
    (tmp_path / folder).mkdir()
    write(tmp_path, {"m.py": layer("return x")})
    census("run", "m.py", "--name=Layer", env=os.environ | {"TMPDIR": str(tmp_path / folder)})


def test_an_archive_goes_by_its_files_name(server):
    Path("lin.pt").write_bytes(archives.scripted(torch.nn.Linear(8, 8)))
    server.client("submit", "lin.pt")
    [member] = members_of(json.loads(server.client("show", "lin", "--format=json").stdout))
    assert member["outcome"] == "OUTCOME_COMPARED"


def test_a_file_that_is_too_large_is_refused_by_its_name(server):
    for name in ("huge.pt", "huge.csv"):
        with Path(name).open("wb") as file:
            file.truncate(3 << 30)
    said = server.client("submit", "huge.pt", status=2).stderr
    assert "huge.pt: this file is over the limit of 1024 MiB" in said
    said = server.client("papers", "import", "huge.csv", status=2).stderr
    assert "huge.csv: this file is over the limit of 256 MiB" in said


def test_a_census_can_be_read_in_pages(server):
    files = {f"m{i}.py": f"def Paged(x):\n    return x * {i} / {i % 3}" for i in range(6)}
    server.events(server.submit(files | {"broken.py": "def Paged(x):\n    raise x"}, "Paged"))
    whole = server.stub.GetCensus(api.GetCensusRequest(name="Paged")).census

    def ids_in(census):
        compared = (m for b in census.buckets for c in b.clusters for m in c.members)
        return sorted(member.id for member in (*compared, *census.not_compared))

    request, pages = api.GetCensusRequest(name="Paged", page_size=3), []
    while not pages or request.page_token:
        page = server.stub.GetCensus(request)
        assert page.census.summary == whole.summary
        pages.append(ids_in(page.census))
        request.page_token = page.next_page_token
    assert [len(ids) for ids in pages] == [3, 3, 1]
    assert [member for ids in pages for member in ids] == ids_in(whole)
