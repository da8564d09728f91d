"""What a user of the release 4d5f27d had: a store, a lock, and a client made from its protos.

As a program, this has a release's own binaries write them into data/. It ran once, as below. The
files of a release never change: a later one adds its own, under its versions' numbers.

    CENSUS_DEVICE=cpu CENSUS_BIN=BUILD/bin PYTHONPATH=BUILD/tests/stubs python released.py CHECKOUT
"""

import contextlib
import re
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from census.v1 import service_pb2 as api

from harness import Server, census, eventually, layer, write
from postgres import PROGRAMS, Postgres, query

DATA = Path(__file__).with_name("data")
SECRET = "the-secret-of-the-stores-in-the-tests"
SUBMITTED_PAPER, CORRECTED_PAPER = "1706.03762", "2010.11929"
TITLE = "Attention Is All You Need"

# The repository "lab". The first two are one family.
LAB = {
    "double.py": "from factors import TWO\n"
    + layer("return self.fc(x) * TWO", "self.fc = nn.Linear(dim, dim)"),
    "twice.py": layer("y = self.fc(x)\nreturn y + y", "self.fc = nn.Linear(dim, dim)"),
    "triple.py": layer("return self.fc(x) * 3", "self.fc = nn.Linear(dim, dim)"),
    "broken.py": layer("raise ValueError('kept')"),
    "withdrawn.py": layer("return x * 5"),
    "factors.py": "TWO = 2\n",
}

PROJECT = {
    "model.py": layer(
        "return x * self.weight / (x.square().mean(-1, keepdim=True) + self.eps).sqrt()",
        "self.eps, self.weight = eps, nn.Parameter(torch.ones(dim))",
        parameters="dim=512, eps=1e-6",
    ),
    "attend.py": "def attend(q, k, v):\n    return (q @ k.mT / q.size(-1) ** 0.5).softmax(-1) @ v\n",
    "census.toml": """version = 1

[[implementation]]
symbol = "Layer"
path = "model.py"

[[implementation]]
symbol = "Layer"
path = "model.py"
init.dim = 16
init.eps = { python = "1e-3" }
call.x = { shape = [2, 5, 16], dtype = "float32" }

[[implementation]]
symbol = "attend"
path = "attend.py"
""",
}


def submit_lab(owner):
    """Returns the ids of the census's members, by the stems of their files."""
    flags = ["--repository=lab", "--paper", SUBMITTED_PAPER]
    owner.client("submit", owner.checkout(LAB), "--name=Layer", *flags)
    members = owner.stub.ListMembers(api.ListMembersRequest(repository="lab")).members
    return {Path(member.sources[0].path).stem: member.id for member in members}


def fill_store(folder, store=None):
    write(folder, {"secret": SECRET, "titles.csv": f"id,title\n{SUBMITTED_PAPER},{TITLE}\n"})
    flags = ["--workers=1", "--admin-token-file", folder / "secret"]
    with Server(folder, *flags, store=store) as server:
        owner = server.holding(SECRET)
        owner.client("token", "create", "reader", "--role=read")
        owner.client("token", "create", "former", "--role=submit")
        owner.client("token", "revoke", "former")
        ids = submit_lab(owner)
        owner.client("papers", "import", folder / "titles.csv")
        for report in (
            ["--text=A test double", "--member", ids["withdrawn"], "--withdraw"],
            ["--text=Another paper's", "--member", ids["triple"], "--paper", CORRECTED_PAPER],
            ["--text=One of these is broken", "--name=Layer"],
        ):
            owner.client("corrections", "report", *report)
        for number in (1, 2):
            owner.client("corrections", "accept", number, "--reason=Checked")

        # The server stops between this one's scan and its result.
        late = owner.submit({"late.py": "def late(x):\n    return x * 7\n"}, "late", "late")
        request = api.GetSubmissionRequest(id=late)
        eventually(lambda: owner.stub.GetSubmission(request).submission.job_count)
        server.process.kill()


def write_sqlite_dump(folder):
    fill_store(folder)
    with contextlib.closing(sqlite3.connect(folder / "data/census.db")) as store:
        [version] = store.execute("PRAGMA user_version").fetchone()
        lines = [*store.iterdump(), f"PRAGMA user_version = {version};\n"]
    (DATA / f"schema{version}.sql").write_text("\n".join(lines))


def write_postgres_dump(folder):
    with Postgres() as postgres:
        fill_store(folder, postgres.url())
        version = query(postgres.url(), "SELECT version FROM census_schema")
        command = [PROGRAMS / "pg_dump", "--inserts", "--no-owner", postgres.url()]
        dump = subprocess.check_output(command, text=True)
    # Without comments, and what only sets up psql's session.
    dump = re.sub(r"(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*|)\n", "", dump)
    # Its leases must have ended, whatever the clock of the machine that runs the tests.
    dump = re.sub(r"'\d{4}(-\d\d-\d\d \d\d:)", r"'2020\1", dump)
    (DATA / f"postgres{version}.sql").write_text(dump)


def write_lock(folder):
    census("check", "--update", cwd=write(folder, PROJECT))
    lock = (folder / "census.lock").read_text()
    (DATA / f"version{tomllib.loads(lock)['version']}.lock").write_text(lock)


def write_api(checkout):
    options = ["--path=census/v1", "--exclude-source-info", "--output", DATA / "census.v1.binpb"]
    subprocess.run([PROGRAMS / "buf", "build", *options], cwd=checkout / "proto", check=True)


if __name__ == "__main__":
    write_api(Path(sys.argv[1]))
    for write_file in (write_sqlite_dump, write_postgres_dump, write_lock):
        with tempfile.TemporaryDirectory() as scratch:
            write_file(Path(scratch))
