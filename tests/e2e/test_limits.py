"""Requests past a limit, callers that stall, hostile names, and real use well within the limits."""

import json
import socket
import threading
import zipfile
from pathlib import Path

import grpc
import pytest
import torch
from census.v1 import service_pb2 as api
from census.v1 import service_pb2_grpc

from harness import Server, connect, eventually, layer, members_of, refusal, write

Code = grpc.StatusCode
HASH = "a" * 64


def nested(depth):
    return {"tuple": {"items": [nested(depth - 1)]}} if depth else {"python": "1"}


def array(*shape):
    return {"array": {"shape": shape, "dtype": "float32"}}


def submitting(path="m.py", name="Layer", value=None, names=1, files=1):
    declarations = (
        [{"symbol": "Layer", "arguments": {"call": [{"name": "x", "value": value}]}}]
        if value
        else []
    )
    listed = [{"path": path + str(i or ""), "sha256": HASH} for i in range(files)]
    return api.SubmitRequest(
        names=[name] * names,
        repositories=[{"name": "r", "files": listed, "declarations": declarations}],
    )


@pytest.mark.parametrize(
    ("within", "past", "named"),
    [
        ({"name": "n" * 256}, {"name": "n" * 257}, "256 bytes"),
        ({"path": "p" * 1024}, {"path": "p" * 1025}, "1024 bytes"),
        ({"names": 10_000}, {"names": 10_001}, "10000 names"),
        ({"files": 200_000}, {"files": 200_001}, "200000 files"),
        ({"value": nested(8)}, {"value": nested(9)}, "the limit is 8"),
        ({"value": array(*[1] * 8)}, {"value": array(*[1] * 9)}, "8 axes"),
        ({"value": array(2048, 2048)}, {"value": array(2048, 2049)}, "4194304 elements"),
        ({"path": "a..b/c.py"}, {"path": "a/../c.py"}, "'..'"),
        ({"path": "etc/m.py"}, {"path": "/etc/m.py"}, "must be relative"),
        ({"path": "é.py"}, {"path": "\x1b[2J.py"}, "\\x1b[2J.py' has a control character"),
        ({"name": "Ä"}, {"name": "\x9b2J"}, "control character"),
    ],
)
def test_just_past_a_limit_the_refusal_names_it(server, within, past, named):
    assert "has not been uploaded" in refusal(server.stub.Submit, submitting(**within)).details()
    error = refusal(server.stub.Submit, submitting(**past))
    assert error.code() == Code.INVALID_ARGUMENT and named in error.details()


def test_a_large_file_or_request_is_refused_before_it_is_held(server, tmp_path):
    first = api.UploadFilesRequest(sha256=HASH, data=b"x", size=(1 << 30) + 1)
    assert "limit of 1024 MiB" in refusal(server.stub.UploadFiles, iter([first])).details()
    assert (
        "67108864"
        in refusal(server.stub.Match, api.MatchRequest(contents=[bytes(64 << 20)])).details()
    )
    submit = server.channel.unary_unary("/census.v1.CensusService/Submit")
    assert "over 2000000 fields" in refusal(submit, b"\x12\x00" * 2_000_001).details()
    assert refusal(submit, b"\xff").code() == Code.INVALID_ARGUMENT
    quoted = refusal(server.stub.GetMember, api.GetMemberRequest(id="\x1bé" * 100_000))
    assert quoted.code() == Code.NOT_FOUND and "\\x1bé" in quoted.details()


def test_what_code_says_reaches_terminals_and_logs_escaped(server):
    root = server.checkout({"m.py": layer("raise ValueError('\\x1b[2J\\x9b')")})
    assert "\\x1b[2J\\x9b" in server.client("submit", root, "--name=Layer").stdout


def test_a_name_that_is_too_long_holds_up_no_other(server):
    files = {"m.py": layer("return x").replace("Layer", "L" * 257) + layer("return x + 257")}
    done = server.client("submit", server.checkout(files), "--all")
    assert "m.py: the definition on line 5 has a name of over 256 bytes" in done.stderr
    assert "m.py:15" in done.stdout


def test_a_log_line_cannot_be_forged(tmp_path):
    with Server(tmp_path / "a\nforged \x1b", "--workers=1") as server:
        log = server.log.read_text()
    assert "a\\x0aforged \\x1b" in log and "\nforged" not in log


def test_stalled_callers_hold_up_nobody_and_are_cut_off(tmp_path):
    flags = ["--workers=1", "--max-watchers=8", "--max-uploads=8", "--stall-timeout=3"]
    with Server(tmp_path / "server", *flags) as server:
        slow, other = server.new_caller("slow", "submit"), server.new_caller("other", "submit")
        # Enough events to fill the smallest window many times over.
        request = other.request({"m.py": layer("return x")})
        for i in range(400):
            request.repositories[0].declarations.add(symbol="Layer", label=str(i))
        many = other.stub.Submit(request).submission.id
        expected = other.events(many)

        release = threading.Event()

        def stalling():
            yield api.UploadFilesRequest(sha256=HASH, data=b"start")
            release.wait()

        metadata = [("authorization", f"Bearer {slow.token}")]
        narrow = connect(
            server.address, ("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)
        )
        stub = service_pb2_grpc.CensusServiceStub(narrow)
        host, port = server.http.split(":")
        silent = [socket.create_connection((host, int(port))) for _ in range(40)]
        try:
            uploads = [stub.UploadFiles.future(stalling(), metadata=metadata) for _ in range(3)]
            watchers = [
                stub.WatchSubmission(api.WatchSubmissionRequest(id=many), metadata=metadata)
                for _ in range(3)
            ]
            assert other.one(layer("return -x"))["outcome"] == "OUTCOME_COMPARED"

            def ended(method, code):
                return other.metrics().get(f'census_rpcs_total{{code="{code}",method="{method}"}}')

            for method in ("UploadFiles", "WatchSubmission"):
                eventually(lambda method=method: ended(method, "CANCELLED") == 2)
                assert ended(method, "RESOURCE_EXHAUSTED") == 1
            assert any(
                "'slow' is at its limit of 2 uploads" in upload.details() for upload in uploads
            )
            for watcher in watchers:
                got = []
                refusal(got.extend, watcher)
                assert got + slow.events(many, got[-1].cursor if got else "") == expected
        finally:
            release.set()
            for connection in (narrow, *silent):
                connection.close()


def test_an_abandoned_diff_leaves_the_queue(tmp_path):
    with Server(tmp_path / "server", "--workers=1", "--max-submissions=1") as server:
        server.submit({"m.py": layer("import time\ntime.sleep(3600)")})
        eventually(lambda: server.count("scan") == 1 and server.jobs())
        side = {"reference": server.stub.GetServerInfo(api.GetServerInfoRequest()).references[0]}
        diff = server.stub.Diff.future(api.DiffRequest(a=side, b=side))
        eventually(lambda: server.metrics()['census_intake_depth{step="scan"}'] == 1)
        diff.cancel()
        eventually(lambda: server.metrics()['census_intake_depth{step="scan"}'] == 0)


def test_an_archive_that_unpacks_too_far_is_not_unpacked(server):
    with zipfile.ZipFile("bomb.pt", "w") as archive:
        archive.writestr("model/constants.pkl", b"")
        archive.getinfo("model/constants.pkl").file_size = (4 << 30) + 1
    [member] = server.examine({"bomb.pt": Path("bomb.pt").read_bytes()}).values()
    assert "unpacks to over 4 GiB" in member["failure"]["message"]


def test_real_use_a_repository_of_20_000_files(server, tmp_path):
    files = {
        f"part{i // 200}/m{i}.py": f"def helper{i}(x):\n    return x + {i}\n" for i in range(20_000)
    }
    files["model.py"] = layer("from part99.m19999 import helper19999\nreturn helper19999(x)")
    done = server.client(
        "submit", write(tmp_path / "large", files), "--name=Layer", "--format=json"
    )
    assert " Layer " in done.stderr and "large/model.py" in done.stderr
    [member] = server.stub.ListMembers(api.ListMembersRequest(repository="large")).members
    assert member.output.values[0] > 19_990


def test_real_use_an_archive_of_500_mb(server):
    model = torch.nn.Sequential(torch.nn.Linear(8, 7_400_000), torch.nn.Linear(7_400_000, 8))
    torch.jit.save(torch.jit.script(model), "large.pt")
    with open("large.pt", "rb") as file:
        assert file.seek(0, 2) > 500e6
    before = server.megabytes("VmHWM")
    [member] = members_of(
        json.loads(server.client("submit", "large.pt", "--name=Large", "--format=json").stdout)
    )
    assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]
    assert server.megabytes("VmHWM") < before + 250, "the server held the file whole"
