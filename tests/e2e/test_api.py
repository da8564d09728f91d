"""The API, through a Python client that protoc made from the protos."""

import hashlib
import json
import subprocess

import grpc
import pytest
from census.v1 import census_pb2, submission_pb2
from census.v1 import service_pb2 as api

from harness import code, eventually, layer


def function(name, body):
    return code(f"def {name}(x):\n    return {body}\n")


def refusal(call, request):
    with pytest.raises(grpc.RpcError) as error:
        list(reply) if hasattr(reply := call(request), "__next__") else None
    return error.value.code().name, error.value.details()


def test_submit_watch_and_query(server):
    files = {
        "a.py": function("f", "x + x"),
        "b.py": function("f", "2 * x"),
        "c.py": function("f", "-x"),
    }
    submission = server.submit(files, "f")
    events = server.events(submission)
    assert [event.WhichOneof("event") for event in events] == ["submission"] * 2 + [
        "member"
    ] * 3 + ["submission"]
    done = server.stub.GetSubmission(api.GetSubmissionRequest(id=submission)).submission
    assert (done.state, done.finished_job_count) == (submission_pb2.SUBMISSION_STATE_DONE, 3)

    [bucket] = server.stub.GetCensus(api.GetCensusRequest(name="F")).census.buckets
    assert [[m.sources[0].path for m in c.members] for c in bucket.clusters] == [
        ["a.py", "b.py"],
        ["c.py"],
    ]
    assert [family.implementation_count for family in bucket.families] == [2, 1]
    cluster = server.stub.GetCluster(api.GetClusterRequest(id=bucket.clusters[0].id)).cluster
    assert {member.id for member in cluster.members} == set(bucket.families[0].member_ids)
    member = server.stub.GetMember(api.GetMemberRequest(id=cluster.members[0].id)).member
    assert member.output.digest == cluster.digest
    assert member.output.digest in {event.member.output.digest for event in events}
    assert member.family in {event.member.family for event in events}


def test_a_stream_resumes_from_any_cursor(server):
    submission = server.submit({f"{i}.py": function("g", f"x + {i}") for i in range(3)}, "g")
    events = server.events(submission)
    for index, event in enumerate(events):
        assert server.events(submission, event.cursor) == events[index + 1 :]


def test_a_newer_submission_supersedes_and_watchers_see_it(server):
    [old] = server.results(server.submit({"m.py": function("h", "x.sin()")}, "h", "moving"))
    cursor = server.stub.GetCensus(api.GetCensusRequest(name="h")).cursor
    stream = server.stub.WatchCensus(api.WatchCensusRequest(name="h", cursor=cursor))
    [new] = server.results(server.submit({"m.py": function("h", "x.cos()")}, "h", "moving"))
    left, joined = next(stream).change, next(stream).change
    stream.cancel()
    assert (left.kind, left.member.cluster_id) == (census_pb2.CHANGE_KIND_LEFT, old.cluster_id)
    assert (joined.kind, joined.member.family) == (census_pb2.CHANGE_KIND_JOINED, new.family)
    assert left.membership_changed and joined.membership_changed
    assert [m.id for m in server.stub.ListMembers(api.ListMembersRequest(census="h")).members] == [
        new.id
    ]
    assert not server.stub.GetMember(api.GetMemberRequest(id=old.id)).member.sources


def test_a_request_id_makes_retries_safe(server):
    request = server.request({"m.py": layer("return x")}, request_id="once")
    assert server.stub.Submit(request).submission.id == server.stub.Submit(request).submission.id
    request.names.append("Other")
    assert refusal(server.stub.Submit, request)[0] == "ALREADY_EXISTS"


def test_chunked_upload_and_missing_files(server):
    data = b"#" * 3_000_000
    sha = hashlib.sha256(data).hexdigest()
    ask = api.FindMissingFilesRequest(sha256s=[sha])
    wrong = iter([api.UploadFilesRequest(sha256=sha, data=b"other", last=True)])
    assert refusal(server.stub.UploadFiles, wrong)[0] == "INVALID_ARGUMENT"
    assert server.stub.FindMissingFiles(ask).sha256s == [sha]
    server.stub.UploadFiles(
        api.UploadFilesRequest(sha256=sha, data=data[:1_000_000], last=i == 2) for i in range(3)
    )
    assert not server.stub.FindMissingFiles(ask).sha256s


def test_lists_are_paged(server):
    server.results(server.submit({f"{i}.py": function("k", f"x - {i}") for i in range(5)}, "k"))
    server.results(server.submit({"m.py": function("j", "x")}, "j"))

    def pages(call, request, field):
        while True:
            page = call(request)
            yield list(getattr(page, field))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    members = list(
        pages(server.stub.ListMembers, api.ListMembersRequest(census="k", page_size=2), "members")
    )
    assert list(map(len, members)) == [2, 2, 1]
    assert len({member.id for page in members for member in page}) == 5
    entries = [
        entry
        for [entry] in pages(
            server.stub.ListCensuses, api.ListCensusesRequest(page_size=1), "censuses"
        )
    ]
    assert [(e.name, e.family_count) for e in entries if e.name in "jk"] == [("j", 1), ("k", 5)]


def test_cancelling_kills_the_running_job(server):
    endless = layer("while True:\n    pass")
    submission = server.submit({"m.py": endless}, timeout={"seconds": 3600})
    eventually(
        lambda: (
            server.stub.GetSubmission(api.GetSubmissionRequest(id=submission)).submission.job_count
        )
    )
    eventually(server.jobs)
    reply = server.stub.CancelSubmission(api.CancelSubmissionRequest(id=submission))
    assert reply.submission.state == submission_pb2.SUBMISSION_STATE_CANCELLED
    eventually(lambda: not server.jobs())
    assert server.results(submission) == []


@pytest.mark.parametrize(
    ("change", "expected", "named"),
    [
        (
            lambda r: setattr(r.repositories[0].files[0], "path", "../m.py"),
            "INVALID_ARGUMENT",
            "../m.py",
        ),
        (
            lambda r: setattr(r.repositories[0].files[0], "path", "/m.py"),
            "INVALID_ARGUMENT",
            "relative",
        ),
        (
            lambda r: setattr(r.repositories[0].files[0], "sha256", "0" * 64),
            "FAILED_PRECONDITION",
            "m.py",
        ),
        (lambda r: setattr(r.repositories[0], "name", "a\x1b"), "INVALID_ARGUMENT", "control"),
        (lambda r: r.ClearField("names"), "INVALID_ARGUMENT", "names"),
        (lambda r: setattr(r.timeout, "seconds", -1), "INVALID_ARGUMENT", "timeout"),
    ],
)
def test_a_bad_submission_is_refused_with_its_cause(server, change, expected, named):
    request = server.request({"m.py": layer("return x")})
    change(request)
    status, message = refusal(server.stub.Submit, request)
    assert status == expected and named in message


def test_unknown_things_and_malformed_tokens(server):
    stub = server.stub
    assert refusal(stub.GetCensus, api.GetCensusRequest(name="none"))[0] == "NOT_FOUND"
    assert refusal(stub.GetCluster, api.GetClusterRequest())[0] == "NOT_FOUND"
    assert refusal(stub.WatchSubmission, api.WatchSubmissionRequest(id="none"))[0] == "NOT_FOUND"
    assert (
        refusal(stub.WatchCensus, api.WatchCensusRequest(name="f", cursor="?"))[0]
        == "INVALID_ARGUMENT"
    )
    assert (
        refusal(stub.ListCensuses, api.ListCensusesRequest(page_token="?"))[0] == "INVALID_ARGUMENT"
    )
    assert refusal(stub.Diff, api.DiffRequest())[0] == "INVALID_ARGUMENT"


def test_grpcurl_works_through_reflection(server):
    def grpcurl(method):
        return json.loads(
            subprocess.check_output(["grpcurl", "-plaintext", server.address, method])
        )

    assert grpcurl("grpc.health.v1.Health/Check") == {"status": "SERVING"}
    info = grpcurl("census.v1.CensusService/GetServerInfo")
    assert (info["worker_count"], info["sandbox"]) == (2, ["landlock", "seccomp", "rlimits"])
