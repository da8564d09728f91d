"""A store of each version that there has been opens whole. data/ has a dump of each."""

import contextlib
import sqlite3
from pathlib import Path

import pytest
from census.v1 import census_pb2

from harness import Server, census
from postgres import Postgres, query

DATA = Path(__file__).with_name("data")
SQLITE_DUMPS = sorted(DATA.glob("schema*.sql"))
POSTGRES_DUMPS = sorted(DATA.glob("postgres*.sql"))
NEEDS_DUMP = "the newest version needs a dump"
FACTS = ["SELECT id FROM submissions WHERE ended = 0", "SELECT battery FROM censuses"]


def sqlite_query(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "census.db")) as store:
        return store.execute(statement).fetchone()[0]


def load_into_sqlite(dump, folder):
    folder.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(folder / "census.db")) as store:
        store.executescript(dump.read_text())
    return [sqlite_query(folder, fact) for fact in FACTS]


def check_whole(server, dump, unfinished, battery):
    had_token = "old: read" in census("token", "list", *server.store).stdout
    assert had_token == (dump != SQLITE_DUMPS[0])
    owner = server.new_caller("owner", "admin")
    assert [member.outcome for member in owner.results(unfinished)] == [census_pb2.OUTCOME_COMPARED]
    shown = owner.client("show", "Layer", "--battery", battery).stdout
    assert "double.py" in shown and "ValueError: kept" in shown and "1706.03762" in shown
    assert "One of these is broken" in owner.client("corrections", "list").stdout
    assert "Erased 0 files" in owner.client("admin", "collect", "--min-age=0").stdout
    assert (
        owner.client("admin", "rerun", "Layer", "--battery", battery).stdout.count(" Layer ") >= 2
    )


@pytest.mark.parametrize("dump", SQLITE_DUMPS, ids=lambda dump: dump.stem)
def test_sqlite(tmp_path, dump):
    data = tmp_path / "server/data"
    facts = load_into_sqlite(dump, data)
    with Server(tmp_path / "server", "--workers=1") as server:
        assert sqlite_query(data, "PRAGMA user_version") == len(SQLITE_DUMPS), NEEDS_DUMP
        check_whole(server, dump, *facts)
        assert sqlite_query(data, "PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("dump", [SQLITE_DUMPS[0], *POSTGRES_DUMPS], ids=lambda dump: dump.stem)
def test_postgres(tmp_path, dump):
    with Postgres() as postgres:
        url = postgres.url()
        if dump in POSTGRES_DUMPS:
            query(url, dump.read_text())
        else:
            load_into_sqlite(dump, tmp_path / "old")
            census("admin", "copy", "--data=old", "--store", url)
        facts = [query(url, fact) for fact in FACTS]
        with Server(tmp_path / "server", "--workers=1", store=url) as server:
            version = int(query(url, "SELECT version FROM census_schema"))
            assert version == len(POSTGRES_DUMPS), NEEDS_DUMP
            check_whole(server, dump, *facts)


def test_a_newer_store_is_refused_and_left_alone(tmp_path):
    census("token", "create", "a", "--role=read", "--data=data")
    with contextlib.closing(sqlite3.connect("data/census.db")) as store:
        store.execute("PRAGMA user_version = 99")
    before = Path("data/census.db").read_bytes()
    for words in (["serve"], ["token", "list"]):
        assert "schema version 99" in census(*words, "--data=data", status=3).stderr
    assert Path("data/census.db").read_bytes() == before
