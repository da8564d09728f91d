"""Backups, reruns, deleting and collecting."""

import contextlib
import json
import sqlite3
from pathlib import Path

from census.v1 import census_pb2, submission_pb2
from census.v1 import service_pb2 as api

from harness import Server, census, eventually, layer, members_of


def function(name, factor):
    return f"def {name}(x):\n    return x * {factor}"


def shown(server, name, *flags):
    return json.loads(server.client("show", name, "--format=json", *flags).stdout)


def test_a_backup_under_load_restores_all_that_was_acknowledged(server, tmp_path):
    server.results(server.submit({"m.py": function("Kept", 2)}, "Kept"))
    slow = {f"{i}.py": layer(f"return x * {i}", "import time\ntime.sleep(0.02)") for i in range(8)}
    running = server.submit(slow)
    next(
        event
        for event in server.stub.WatchSubmission(api.WatchSubmissionRequest(id=running))
        if event.HasField("member")
    )
    server.client("admin", "backup", "copy.db")
    assert Path("copy.db").stat().st_mode & 0o077 == 0
    assert "exists" in server.client("admin", "backup", "copy.db", status=2).stderr
    assert not list((server.folder / "data").glob("unfinished*"))

    census("admin", "restore", "copy.db", "--data=restored/data")
    assert (
        "has a store already"
        in census("admin", "restore", "copy.db", "--data=restored/data", status=2).stderr
    )
    with Server(tmp_path / "restored", "--workers=1") as restored:
        assert shown(restored, "Kept") == shown(server, "Kept")
        ids = [sorted(member.id for member in each.results(running)) for each in (server, restored)]
        assert ids[0] == ids[1] and len(set(ids[0])) == 8


def test_a_damaged_backup_is_refused(server):
    census("admin", "backup", "copy.db", "--data", server.folder / "data")
    whole = Path("copy.db").read_bytes()
    for content in (
        b"",
        b"text" * 999,
        whole[: len(whole) // 2],
        whole[:8192] + bytes(len(whole) - 8192),
    ):
        Path("bad.db").write_bytes(content)
        assert (
            "cannot restore" in census("admin", "restore", "bad.db", "--data=new", status=2).stderr
        )
        assert not list(Path("new").glob("*.db*")) and not list(Path("new").glob("unfinished*"))


def test_a_rerun_under_a_new_runtime_keeps_the_old_results(tmp_path):
    def serving(version):
        packages = tmp_path / f"packages{version}"
        (packages / f"lab-{version}.dist-info").mkdir(parents=True)
        (packages / "lab.py").write_text(f"GAIN = {version}")
        return Server(tmp_path / "server", "--workers=1", "--python-path", packages)

    files = {"moves.py": layer("import lab\nreturn x * lab.GAIN"), "stays.py": layer("return -x")}
    with serving(2) as server:
        token = server.new_caller("owner", "admin").token
        before = server.new_caller("ci", "submit").examine(files, "Layer", "--paper=p1")
    with serving(3) as server:
        owner = server.holding(token)
        assert owner.client("admin", "rerun", "layer").stdout.count(" Layer ") == 2
        after = {m["sources"][0]["path"]: m for m in members_of(shown(owner, "Layer"))}
        [source] = after["moves.py"]["sources"]
        assert (source["submitter"], source["paper"]["id"]) == ("ci", "p1")
        assert after["stays.py"]["id"] == before["stays.py"]["id"] and len(after) == 2
        old = owner.stub.GetMember(api.GetMemberRequest(id=before["moves.py"]["id"])).member
        assert old.output.digest == before["moves.py"]["output"]["digest"] and not old.sources
        assert after["moves.py"]["output"]["digest"] != old.output.digest


def test_a_rerun_under_a_new_battery_keeps_the_old_census(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        for name in ("stays", "changes"):
            server.results(
                server.submit({"m.py": layer(f"return x * {len(name)}")}, repository=name)
            )
        battery = shown(server, "Layer")["battery"].encode()
    with contextlib.closing(sqlite3.connect(tmp_path / "server/data/census.db")) as store, store:
        # As if another battery had made all of it. Ids and keys are hashes that cover the battery.
        store.create_function("aged", 1, lambda blob: blob.replace(battery, b"0" * 12))
        store.create_function(
            "other", 2, lambda blob, id: blob.replace(id.encode(), id[::-1].encode())
        )
        store.create_function("reverse", 1, lambda id: id[::-1])
        store.executescript("""
            UPDATE censuses SET battery = '000000000000';
            UPDATE members SET battery = '000000000000', result = other(aged(result), id), id = reverse(id);
            UPDATE sources SET key = reverse(key), member = reverse(member);
            DELETE FROM cache""")
    with Server(tmp_path / "server", "--workers=1") as server:
        old = shown(server, "Layer")
        [newer] = server.results(
            server.submit({"m.py": layer("return x.exp()")}, repository="changes")
        )
        server.client("admin", "rerun", "Layer")
        new = shown(server, "Layer")
        assert new["battery"] == battery.decode() != old["battery"]
        assert shown(server, "Layer", "--battery", old["battery"]) == old
        ids = {m["sources"][0]["repository"]: m["id"] for m in members_of(new)}
        assert ids.keys() == {"stays", "changes"} and ids["changes"] == newer.id


def test_deleting_brings_back_what_was_superseded_and_frees_its_files(server):
    files = [{"m.py": function("Gone", factor), "shared.py": "A = 1"} for factor in (2, 3)]
    requests = [server.request(each, "Gone", "r") for each in files]
    submissions = [server.stub.Submit(request).submission.id for request in requests]
    [first], [second] = map(server.results, submissions)
    cursor = server.stub.GetCensus(api.GetCensusRequest(name="Gone")).cursor

    server.client("admin", "delete", submissions[1])
    changes = server.stub.WatchCensus(api.WatchCensusRequest(name="Gone", cursor=cursor))
    seen = [(event.change.kind, event.change.member.id) for event in (next(changes), next(changes))]
    assert seen == [
        (census_pb2.CHANGE_KIND_LEFT, second.id),
        (census_pb2.CHANGE_KIND_JOINED, first.id),
    ]
    assert server.get(f"/member/{second.id}").status == 404
    assert "no submission" in server.client("admin", "delete", submissions[1], status=2).stderr

    hashes = [file.sha256 for request in requests for file in request.repositories[0].files]
    missing = server.stub.FindMissingFiles(api.FindMissingFilesRequest(sha256s=hashes)).sha256s
    assert set(missing) == set(hashes) - {hashes[0]}
    server.client("diff", first.id, first.id)


def test_a_running_submission_can_be_deleted_and_blocks_a_rerun_until_then(server):
    server.results(server.submit({"m.py": function("Busy", 2)}, "Busy"))
    running = server.submit({"m.py": "def Busy(x):\n    while True:\n        pass"}, "Busy")
    eventually(
        lambda: server.stub.GetSubmission(api.GetSubmissionRequest(id=running)).submission.job_count
    )
    assert f"census wait {running}" in server.client("admin", "rerun", "Busy", status=2).stderr
    server.client("admin", "delete", running)
    eventually(lambda: not server.jobs())
    rerun = server.client("admin", "rerun", "Busy", "--detach").stdout.strip()
    assert server.events(rerun)[-1].submission.state == submission_pb2.SUBMISSION_STATE_DONE


def test_a_member_that_a_correction_names_outlives_its_submission(server):
    submission = server.submit({"m.py": function("Named", 2)}, "Named")
    [member] = server.results(submission)
    server.client("corrections", "report", "--member", member.id, "--text=Look at this")
    server.client("admin", "delete", submission)
    page = server.get(f"/member/{member.id}")
    assert page.status == 200 and "Look at this" in page.text and "x * 2" not in page.text
    assert not members_of(shown(server, "Named"))


def test_collecting_gives_the_room_back(server):
    def size():
        with contextlib.closing(sqlite3.connect(server.folder / "data/census.db")) as store:
            return store.execute("PRAGMA page_count").fetchone()[0] * 4096

    server.request({f"{i}.py": f"#{i}" * 400_000 for i in range(5)})
    before = size()
    assert "Erased 0 files" in server.client("admin", "collect").stdout
    server.client("admin", "collect", "--min-age=0")
    assert size() < before - 3_000_000
