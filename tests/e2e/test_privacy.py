"""Who can get at submitted code, and for how long it is kept."""

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from census.v1 import service_pb2 as api

from harness import BIN, Server, census, eventually, layer, members_of, refusal, write
from postgres import AS_NOBODY
from project import commit

FETCH = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1])
connection.request("GET", sys.argv[2])
print(connection.getresponse().status)
"""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


def as_another_user(*command):
    return subprocess.run([*AS_NOBODY, *command], capture_output=True, text=True, check=False)


def stored(server):
    return b"".join(file.read_bytes() for file in (server.folder / "data").iterdir())


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@needs_root
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", *(["[::1]"] if has_ipv6() else [])])
def test_a_server_without_tokens_answers_only_its_own_user(tmp_path, host):
    with Server(tmp_path / "server", "--workers=1", listen=f"{host}:0") as server:
        member = server.one(layer("return x"))
        for line in ("list", "admin backup copy.db", "token create mine --role=admin"):
            done = as_another_user(BIN / "census", *line.split(), "--server", server.address)
            assert done.returncode == 2 and "only the user who runs it" in done.stderr, line
        for path, status in {"/": 403, f"/member/{member['id']}": 403, "/metrics": 200}.items():
            assert (
                int(as_another_user(sys.executable, "-c", FETCH, server.http, path).stdout)
                == status
            )
            assert server.get(path).status == 200
        reader = server.new_caller("reader", "read")
        flags = ["--server", server.address, "--token", reader.token]
        assert as_another_user(BIN / "census", "list", *flags).returncode == 0


def test_its_socket_and_its_store_are_its_users_alone(tmp_path):
    (tmp_path / "server/data").mkdir(parents=True, mode=0o755)
    with Server(tmp_path / "server", "--workers=1", listen=f"unix:{tmp_path}/grpc") as server:
        server.client("list")
        for file in (tmp_path / "grpc", *(server.folder / "data").iterdir()):
            assert file.stat().st_mode & 0o077 == 0, file
    flags = ["--listen=unix-abstract:census-test", "--data=data"]
    assert "any local user" in census("serve", *flags, status=2).stderr


def test_only_the_code_that_a_member_needs_is_kept(tmp_path):
    def notebook(source):
        cell = {"cell_type": "code", "source": source, "outputs": [{"text": "printed-secret"}]}
        return json.dumps({"cells": [cell, {"cell_type": "markdown", "source": "prose-secret"}]})

    files = {
        "model.ipynb": notebook("from helper import GAIN\n" + layer("return x * GAIN")),
        "helper.py": "GAIN = 4321",
        "other.ipynb": notebook("password = 'unrelated-secret'"),
    }
    with Server(tmp_path / "server", "--workers=1", "--keep-uploads=4") as server:
        member = server.examine(files)["model.ipynb"]
        assert b"printed-secret" not in stored(server) and b"prose-secret" not in stored(server)
        eventually(lambda: b"unrelated-secret" not in stored(server))
        server.client("admin", "rerun", "Layer")
        [again] = members_of(json.loads(server.client("show", "Layer", "--format=json").stdout))
        assert again["output"] == member["output"] and b"GAIN = 4321" in stored(server)


def test_a_cancelled_submission_keeps_only_the_files_of_its_members(tmp_path):
    files = {"a.py": layer("return x * 4321"), "b.py": layer("while 'cancelled-secret': pass")}
    with Server(tmp_path / "server", "--workers=1") as server:
        submission = server.submit(files)
        stream = server.stub.WatchSubmission(api.WatchSubmissionRequest(id=submission))
        next(event for event in stream if event.HasField("member"))
        server.client("cancel", submission)
        assert "Erased 1 file" in server.client("admin", "collect", "--min-age=0").stdout
        assert "a.py" in server.client("admin", "rerun", "Layer").stdout


def test_what_was_only_compared_enters_no_census_and_expires(tmp_path):
    root = tmp_path / "repository"
    commit(root, {"m.py": layer("return x * len('old-secret')")})
    write(root, {"m.py": layer("return x * len('newer-secret')"), "n.py": layer("return x")})
    with Server(tmp_path / "server", "--workers=1", "--keep-uploads=10") as server:
        server.client("check", "--against=HEAD", cwd=root, status=1)
        server.client("diff", "m.py:Layer", "n.py:Layer", cwd=root, status=1)
        assert not server.stub.ListCensuses(api.ListCensusesRequest()).censuses
        assert b"newer-secret" in stored(server)
        eventually(lambda: b"-secret" not in stored(server))


def test_a_hash_gives_no_access_to_the_file_of_another_submitter(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        author, other = server.new_caller("author", "submit"), server.new_caller("other", "submit")
        request = author.request({"m.py": layer("return x")})
        [repository] = request.repositories
        query = api.FindMissingFilesRequest(sha256s=[repository.files[0].sha256])
        assert other.stub.FindMissingFiles(query).sha256s == query.sha256s
        assert not author.stub.FindMissingFiles(query).sha256s

        repository.declarations.add(symbol="Layer", path="m.py")
        side = {"repository": repository}
        for call, asked in [
            (other.stub.Submit, request),
            (other.stub.Diff, api.DiffRequest(a=side, b=side)),
            (other.stub.Match, api.MatchRequest(**side)),
            (other.stub.MakeRecord, api.MakeRecordRequest(**side)),
            (other.stub.FindImplementations, api.FindImplementationsRequest(all=True, **side)),
        ]:
            assert "has not been uploaded" in refusal(call, asked).details()


def test_a_token_has_a_quota_of_bytes(tmp_path):
    def upload(caller, text):
        sha256 = hashlib.sha256(text).hexdigest()
        caller.stub.UploadFiles(iter([api.UploadFilesRequest(sha256=sha256, data=text, last=True)]))

    with Server(tmp_path / "server", "--workers=1") as server:
        small = server.new_caller("small", "submit", "--max-stored-mib=1")
        owner = server.new_caller("owner", "admin")
        upload(small, b"a" * 600_000)
        error = refusal(upload, small, b"b" * 600_000)
        assert error.code() == grpc.StatusCode.FAILED_PRECONDITION and "1 MiB" in error.details()
        upload(owner, b"b" * 600_000)
        owner.client("admin", "collect", "--min-age=0")
        upload(small, b"b" * 600_000)


def test_a_deleted_submission_leaves_no_trace(tmp_path):
    files = {
        "secret_path.py": layer("return x * 0 + 31337.25  # secret comment"),
        "raises.py": layer("raise KeyError('secret message')"),
    }
    with Server(tmp_path / "server", "--workers=1") as server:
        server.one(layer("return x"))
        submission = server.submit(files, repository="secret_repository")
        server.events(submission)
        server.client("admin", "delete", submission)
        stream = server.stub.WatchCensus(api.WatchCensusRequest(name="Layer"))
        history = [next(stream).change for _ in range(5)]
        stream.cancel()
        assert [change.erased for change in history] == [False, True, True, True, True]
        assert "secret" not in str(history) and "31337" not in str(history)
        assert b"secret" not in stored(server).replace(b"of its secret", b"")


def test_restored_tokens_wait_until_they_are_confirmed(tmp_path):
    with Server(tmp_path / "first", "--workers=1") as server:
        owner, former = server.new_caller("owner", "admin"), server.new_caller("former", "read")
        owner.client("admin", "backup", "copy.db")
    assert "2 tokens" in census("admin", "restore", "copy.db", "--data=second/data").stdout
    with Server(tmp_path / "second", "--workers=1") as server:
        owner, former = server.holding(owner.token), server.holding(former.token)
        for caller in (owner, former):
            assert "census token confirm" in caller.client("list", status=2).stderr
        server.client("list", status=2)
        census("token", "confirm", "owner", "typo", "--data=second/data", status=2)
        census("token", "confirm", "owner", "--data=second/data")
        assert "former: read" in owner.client("token", "list").stdout
        former.client("list", status=2)
        owner.client("token", "confirm", "--all")
        former.client("list")


@pytest.mark.parametrize("form", ["text", "markdown", "json", "csv"])
def test_what_code_prints_is_no_command_to_a_ci_runner(server, form):
    said = "\n::error::a\n  ::warning::b\n##[error]c ##vso[task.complete] \u202ed\u2028::error::e"
    files = {
        "crashes.py": layer(f"import os\nprint({said!r}, flush=True)\nos._exit(1)"),
        "raises.py": layer(f"raise ValueError({said!r})"),
    }
    done = server.client("submit", server.checkout(files), "--name=Layer", "--format", form)
    log = done.stdout + done.stderr
    assert "raises.py" in log and not any(
        line.lstrip().startswith("::") for line in log.splitlines()
    )
    assert not any(text in log for text in ("##[", "##vso[", "\u202e"))


def test_a_store_that_another_machine_has_open_is_refused(tmp_path):
    census("token", "create", "a", "--role=read", "--data=data")
    # As a network file system shows it.
    with Path("data/machine").open("r+") as theirs:
        print("0" * 36, file=theirs, flush=True)
        fcntl.flock(theirs, fcntl.LOCK_SH)
        for words in (["serve"], ["token", "list"]):
            assert "another machine" in census(*words, "--data=data", status=3).stderr
    census("token", "list", "--data=data")
