"""What a user keeps of the stores and locks that releases wrote. released.py made those in data/.

Nothing here depends on today's battery or on today's version of the lock.
"""

import contextlib
import functools
import json
import sqlite3
from pathlib import Path

import pytest
from census.v1 import census_pb2
from census.v1 import service_pb2 as api

import released
from attention import changed
from harness import Server, census, eventually, members_of, write
from postgres import Postgres, query
from project import commit
from released import CORRECTED_PAPER, DATA, PROJECT, SUBMITTED_PAPER

SQLITE_DUMPS = sorted(DATA.glob("schema*.sql"))
POSTGRES_DUMPS = sorted(DATA.glob("postgres*.sql"))
NEEDS_DUMP = "the newest version needs a dump"
PAPERS = {
    "double.py": SUBMITTED_PAPER,
    "twice.py": SUBMITTED_PAPER,
    "broken.py": SUBMITTED_PAPER,
    "triple.py": CORRECTED_PAPER,
}


def sqlite_query(folder, statement):
    """Prints the rows as psql does."""
    with contextlib.closing(sqlite3.connect(folder / "census.db")) as store:
        return "\n".join("|".join(map(str, row)) for row in store.execute(statement))


def load_into_sqlite(dump, folder):
    folder.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(folder / "census.db")) as store:
        store.executescript(dump.read_text())


class Written:
    """What the release wrote, read with SQL before today's code has touched it."""

    def __init__(self, ask):
        [self.unfinished] = ask("SELECT id FROM submissions WHERE ended = 0").split()
        [self.battery] = ask("SELECT battery FROM censuses WHERE name = 'Layer'").split()
        [self.withdrawn] = ask("SELECT id FROM members WHERE withdrawn = 1").split()
        rows = ask("SELECT id, code_sha, digest, family FROM members WHERE present = 1")
        self.members = sorted(row.split("|") for row in rows.split())


def answer(owner, *words, **options):
    return json.loads(owner.client(*words, "--format=json", **options).stdout)


def shown(owner, *flags):
    members = members_of(answer(owner, "show", "Layer", *flags))
    return {source["path"]: member for member in members for source in member["sources"]}


def papers_of(members):
    return {path: member["sources"][0]["paper"]["id"] for path, member in members.items()}


def check_tokens(server, owner):
    server.client("list", status=2)
    tokens = answer(owner, "token", "list")["tokens"]
    assert {t["name"]: (t["role"], "revoke_time" in t) for t in tokens} == {
        "admin": ("ROLE_ADMIN", False),
        "reader": ("ROLE_READ", False),
        "former": ("ROLE_SUBMIT", True),
    }


def check_members(owner, written):
    members = shown(owner, "--battery", written.battery)
    assert written.members == sorted(
        [m["id"], m["code_sha"], m.get("output", {}).get("digest", ""), m["family"]]
        for m in members.values()
    )
    assert papers_of(members) == PAPERS
    double, twice, triple = (members[f"{name}.py"] for name in ("double", "twice", "triple"))
    assert double["family"] == twice["family"] != triple["family"]
    assert double["sources"][0]["paper"]["title"] == released.TITLE
    assert members["broken.py"]["failure"]["message"] == "kept"
    assert "self.fc(x) * TWO" in owner.get(f"/member/{double['id']}").text

    # A diff runs both, so it needs the stored files, and an upload that is in use is never erased.
    assert "Erased 0 files" in owner.client("admin", "collect", "--min-age=0").stdout
    assert answer(owner, "diff", double["id"], twice["id"])["verdict"] == "VERDICT_SAME"
    different = answer(owner, "diff", double["id"], triple["id"], status=1)
    assert different["verdict"] == "VERDICT_DIFFERENT"


def check_corrections(owner, written):
    corrections = answer(owner, "corrections", "list")["corrections"]
    assert [(c["text"], c["state"]) for c in corrections] == [
        ("One of these is broken", "CORRECTION_STATE_OPEN"),
        ("Another paper's", "CORRECTION_STATE_ACCEPTED"),
        ("A test double", "CORRECTION_STATE_ACCEPTED"),
    ]
    assert corrections[-1]["member_id"] == written.withdrawn

    # The server runs the sources again by itself, and no member is out of sight meanwhile.
    def batteries():
        members = shown(owner)
        assert papers_of(members) == PAPERS
        return {member["battery"] for member in members.values()}

    eventually(lambda: written.battery not in batteries())
    members = shown(owner)
    assert members["double.py"]["family"] == members["twice.py"]["family"] != ""

    # The withdrawal and the paper hold when the sources run again, under whichever battery.
    assert owner.client("admin", "rerun", "Layer").stdout.count(" Layer ") >= len(PAPERS)
    assert papers_of(shown(owner)) == PAPERS
    released.submit_lab(owner)
    owner.events(owner.submit({"copy.py": released.LAB["withdrawn.py"]}))
    assert papers_of(shown(owner)) == PAPERS


def check_whole(server, written):
    owner = server.holding(released.SECRET)
    check_tokens(server, owner)
    [late] = owner.results(written.unfinished)
    assert late.outcome == census_pb2.OUTCOME_COMPARED
    check_members(owner, written)
    check_corrections(owner, written)


@pytest.mark.parametrize("dump", SQLITE_DUMPS, ids=lambda dump: dump.stem)
def test_sqlite(tmp_path, dump):
    data = tmp_path / "server/data"
    load_into_sqlite(dump, data)
    ask = functools.partial(sqlite_query, data)
    written = Written(ask)
    with Server(tmp_path / "server", "--workers=1") as server:
        assert DATA / f"schema{ask('PRAGMA user_version')}.sql" in SQLITE_DUMPS, NEEDS_DUMP
        check_whole(server, written)
        assert ask("PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("dump", [SQLITE_DUMPS[0], *POSTGRES_DUMPS], ids=lambda dump: dump.stem)
def test_postgres(tmp_path, dump):
    with Postgres() as postgres:
        url = postgres.url()
        ask = functools.partial(query, url)
        if dump in POSTGRES_DUMPS:
            # One argument can't hold a whole dump.
            ask(f"\\include '{dump}'")
            written = Written(ask)
        else:
            load_into_sqlite(dump, tmp_path / "old")
            written = Written(functools.partial(sqlite_query, tmp_path / "old"))
            census("admin", "copy", "--data=old", "--store", url)
        with Server(tmp_path / "server", "--workers=1", store=url) as server:
            version = ask("SELECT version FROM census_schema")
            assert DATA / f"postgres{version}.sql" in POSTGRES_DUMPS, NEEDS_DUMP
            check_whole(server, written)


def test_old_results_stand_in_until_they_have_been_run_again(tmp_path):
    data = tmp_path / "server/data"
    load_into_sqlite(SQLITE_DUMPS[0], data)
    with Server(tmp_path / "server", "--workers=2") as server:
        owner = server.holding(released.SECRET)
        # While this is unfinished, no rerun starts.
        slow = owner.submit({"slow.py": "import time\ndef slow(x):\n    time.sleep(50)\n"}, "slow")
        owner.events(owner.submit({"new.py": released.LAB["triple.py"].replace("3", "4")}))
        members = shown(owner)
        assert set(members) == {"new.py", *PAPERS}
        assert members["new.py"]["battery"] != members["double.py"]["battery"]
        assert "double.py" in owner.get("/census/Layer").text
        write(tmp_path, {"own.py": released.LAB["triple.py"]})
        matches = [match["id"] for match in answer(owner, "match", "own.py:Layer")["matches"]]
        # An old result matches only by its digest, and so only on the dump's CPU kernels.
        old, new = (members[name]["profile"]["cpu_kernels"] for name in ("triple.py", "new.py"))
        assert matches == ([members["triple.py"]["id"]] if old == new else [])

        owner.stub.CancelSubmission(api.CancelSubmissionRequest(id=slow))
        eventually(lambda: len({member["battery"] for member in shown(owner).values()}) == 1)
        assert set(shown(owner)) == {"new.py", *PAPERS}
        assert len(answer(owner, "members", "--repository=lab")["members"]) == len(PAPERS)
        # With the one that was withdrawn.
        assert f">{len(PAPERS) + 1} sources," in owner.get("/repository/lab").text
        [match] = answer(owner, "match", "own.py:Layer")["matches"]
        assert match["battery"] == members["new.py"]["battery"]

        owner.client("admin", "delete", members["double.py"]["sources"][0]["submission_id"])
        assert set(shown(owner)) == {"new.py"}


def test_the_migration_erases_the_history_of_what_was_deleted_before(tmp_path):
    data = tmp_path / "server/data"
    load_into_sqlite(SQLITE_DUMPS[0], data)
    # What the first release left of a deleted submission.
    source = {"submission_id": "deleted", "path": "secret.py"}
    event = api.WatchCensusResponse(change={"member": {"census": "Gone", "sources": [source]}})
    with contextlib.closing(sqlite3.connect(data / "census.db")) as store, store:
        row = ("census/Gone", event.SerializeToString())
        store.execute("INSERT INTO events (topic, event) VALUES (?, ?)", row)
    with Server(tmp_path / "server", "--workers=1") as server:
        stub = server.holding(released.SECRET).stub
        gone, kept = (
            next(stub.WatchCensus(api.WatchCensusRequest(name=name))).change
            for name in ("Gone", "Layer")
        )
    assert gone.erased and "secret" not in str(gone)
    assert not kept.erased and kept.member.sources[0].path


def test_the_migration_lists_the_findings_that_members_had(tmp_path):
    data = tmp_path / "server/data"
    load_into_sqlite(SQLITE_DUMPS[0], data)
    finding = census_pb2.Member(findings=[{"kind": "FINDING_KIND_STATEFUL"}]).SerializeToString()
    with contextlib.closing(sqlite3.connect(data / "census.db")) as store, store:
        [(own, result)] = store.execute(
            "SELECT id, result FROM members WHERE present = 1 AND family != '' LIMIT 1"
        )
        # A second copy of a result's first field merges into its member.
        longer = result + bytes([0x0A, len(finding)]) + finding
        store.execute("UPDATE members SET result = ? WHERE id = ?", (longer, own))
    with Server(tmp_path / "server", "--workers=1") as server:
        owner = server.holding(released.SECRET)
        [member] = answer(owner, "members", "--finding=stateful")["members"]
        assert (member["id"], member["self_checks"]) == (own, [])
        assert "an earlier release examined it" in owner.get(f"/member/{own}").text


def test_a_newer_store_is_refused_and_left_alone(tmp_path):
    census("token", "create", "a", "--role=read", "--data=data")
    with contextlib.closing(sqlite3.connect("data/census.db")) as store:
        store.execute("PRAGMA user_version = 99")
    before = Path("data/census.db").read_bytes()
    for words in (["serve"], ["token", "list"]):
        assert "schema version 99" in census(*words, "--data=data", status=3).stderr
    assert Path("data/census.db").read_bytes() == before


@pytest.mark.parametrize("lock", sorted(DATA.glob("version*.lock")), ids=lambda lock: lock.stem)
def test_a_committed_lock_passes_its_code_and_a_rewrite_and_fails_a_change(server, tmp_path, lock):
    commit(tmp_path, PROJECT | {"census.lock": lock.read_text()})
    assert len(answer(server, "check")["results"]) == 3

    write(tmp_path, {"model.py": changed(PROJECT["model.py"], "x.square()", "(x * x)")})
    assert answer(server, "check")["passed"]

    write(tmp_path, {"attend.py": changed(PROJECT["attend.py"], "** 0.5", "** 0.25")})
    results = answer(server, "check", status=1)["results"]
    problems = {(r["name"], problem["kind"]) for r in results for problem in r["problems"]}
    assert problems == {("attend.py:attend", "PROBLEM_KIND_OUTPUT_CHANGED")}
    assert Path("census.lock").read_text() == lock.read_text()
