"""Tokens, roles and quotas, over gRPC and on the pages."""

import base64
import json

import grpc
import pytest
from census.internal.v1 import error_details_pb2
from census.internal.v1 import worker_pb2 as wire
from census.v1 import access_pb2, admin_pb2
from census.v1 import service_pb2 as api
from google.protobuf.message_factory import GetMessageClass

from harness import Server, census, eventually, layer, members_of, refusal

Code = grpc.StatusCode
ASLEEP = layer("import time\ntime.sleep(3600)")
FOR_SUBMITTERS = {
    "FindMissingFiles",
    "UploadFiles",
    "Submit",
    "ListSubmissions",
    "ListRepositories",
    "CancelSubmission",
    "Match",
    "MakeRecord",
    "FindImplementations",
}
FOR_ADMINISTRATORS = {"ImportPapers", "DecideCorrection"}
PAGES = [
    "/",
    "/metrics",
    "/activity.json",
    "/census/Layer",
    "/census/Layer.json",
    "/member/x",
    "/paper/x",
    "/repository/x",
    "/diff",
    "/corrections",
    "/corrections/new",
]


@pytest.fixture(scope="module")
def callers(server):
    return {role: server.new_caller(role, role) for role in ("read", "submit", "admin")}


def code_of(caller, method):
    stub = caller.admin if method.containing_service.name == "AdminService" else caller.stub
    request = GetMessageClass(method.input_type)()
    try:
        answer = getattr(stub, method.name)(iter([]) if method.client_streaming else request)
        if method.server_streaming:
            list(answer)
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


def test_every_rpc_needs_its_role(server, callers):
    for file in (api, admin_pb2):
        [service] = file.DESCRIPTOR.services_by_name.values()
        for method in service.methods:
            for stranger in (server, server.holding("census_wrong")):
                assert code_of(stranger, method) == Code.UNAUTHENTICATED, method.name
            is_admin = file is admin_pb2 or method.name in FOR_ADMINISTRATORS
            needed = 2 if is_admin else int(method.name in FOR_SUBMITTERS)
            for rank, caller in enumerate(callers.values()):
                code = code_of(caller, method)
                assert code not in (Code.UNIMPLEMENTED, Code.UNAUTHENTICATED), method.name
                assert (code == Code.PERMISSION_DENIED) == (rank < needed), (method.name, rank)
    assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


def test_a_reader_may_compare_members_but_not_bring_code(callers, tmp_path):
    member = callers["submit"].one(layer("return x * 3"))
    assert member["sources"][0]["submitter"] == "submit"
    callers["read"].client("diff", member["id"], member["id"])
    own = api.DiffRequest(a={"member_id": member["id"]}, b={"repository": {"name": "r"}})
    assert refusal(callers["read"].stub.Diff, own).code() == Code.PERMISSION_DENIED
    (tmp_path / "m.py").write_text(layer("return x"))
    said = callers["read"].client("submit", "m.py", "--name=Layer", status=2).stderr
    assert "this needs the role submit, and the token 'read' has read" in said


def test_the_pages_follow_the_same_rules(server, callers):
    for path in PAGES:
        refused = server.get(path)
        assert (refused.status, refused.headers["WWW-Authenticate"][:5]) == (401, "Basic"), path
        assert server.holding("census_wrong").get(path).status == 401
        assert callers["read"].get(path).status != 401
    assert server.get("/corrections/new", "POST").status == 401
    login = base64.b64encode(f"anyone:{callers['read'].token}".encode()).decode()
    assert server.get("/", Authorization=f"Basic {login}").status == 200


def test_revoking_ends_a_token_and_its_streams_but_not_its_entries(server, callers):
    first = server.new_caller("rotated", "submit")
    stream = first.stub.WatchCensus(api.WatchCensusRequest(name="Turn"))
    first.results(first.submit({"m.py": "def Turn(x):\n    return x"}, "Turn", "r"))
    next(stream)
    assert "revoked on" in callers["admin"].client("token", "revoke", "rotated").stdout
    assert refusal(list, stream).code() == Code.UNAUTHENTICATED
    assert "has been revoked" in first.client("list", status=2).stderr

    second = server.new_caller("rotated", "submit")
    assert second.token != first.token and first.get("/").status == 401
    second.results(second.submit({"m.py": "def Turn(x):\n    return -x"}, "Turn", "r"))
    assert len(members_of(json.loads(second.client("show", "Turn", "--format=json").stdout))) == 1
    taken = callers["admin"].client("token", "create", "rotated", "--role=read", status=2)
    assert "revoke it first" in taken.stderr


def test_no_secret_is_stored_logged_or_listed(server, callers):
    made = callers["admin"].client("token", "create", "remote", "--role=read").stdout.strip()
    info = server.holding(made).stub.GetServerInfo(api.GetServerInfoRequest())
    assert (info.caller, info.caller_role) == ("remote", access_pb2.ROLE_READ)
    listed = callers["admin"].client("token", "list", "--format=json").stdout
    assert "remote" in listed and "made the token 'remote'" in server.log.read_text()
    files = [server.log, *(server.folder / "data").iterdir()]
    everything = listed.encode() + b"".join(file.read_bytes() for file in files)
    for token in (made, *(caller.token for caller in callers.values())):
        assert token.removeprefix("census_").encode() not in everything


def test_one_submitter_cannot_touch_the_entries_of_another(server, callers):
    mine, theirs = callers["submit"], server.new_caller("other", "submit")
    for caller, factor in ((mine, 2), (theirs, 3)):
        files = {"m.py": f"def Same(x):\n    return x * {factor}"}
        caller.results(caller.submit(files, "Same", "repository", request_id="one"))
    members = mine.stub.ListMembers(api.ListMembersRequest(census="Same")).members
    assert sorted(member.sources[0].submitter for member in members) == ["other", "submit"]

    cancel = api.CancelSubmissionRequest(id=mine.submit({"m.py": ASLEEP}))
    assert refusal(theirs.stub.CancelSubmission, cancel).code() == Code.PERMISSION_DENIED
    assert mine.stub.CancelSubmission(cancel).submission.submitter == "submit"


def test_a_job_that_claims_the_arguments_of_another_does_not_replace_its_result(server, callers):
    source = layer("return x * self.dim", "self.dim = dim")
    entry = '[[implementation]]\nsymbol = "Layer"\ncensus = "Forged"\nfit = false\ncall.x = {{ shape = [8] }}\ninit.dim = {}\n'

    def enter(caller, dim):
        root = caller.checkout({"m.py": source, "census.toml": entry.format(dim)})
        [report] = json.loads(caller.client("submit", root, "--format=json").stdout)["censuses"]
        return {m["sources"][0]["submitter"]: m for m in members_of(report)}

    honest = enter(callers["submit"], 8)["submit"]
    # An argument is code. This one answers in the job's name, with the honest member's arguments.
    arguments = (
        callers["read"].stub.GetMember(api.GetMemberRequest(id=honest["id"])).member.arguments
    )
    output = {"structure": "*", "arrays": [{"shape": [1], "values": [666]}]}
    bodies = [
        wire.ChildMessage(**kind).SerializeToString()
        for kind in ({"answer": {"arguments": arguments, "output": output}}, {"finished": {}})
    ]
    frames = b"".join(len(body).to_bytes(4, "little") + body for body in bodies)
    forgery = f"""{{ python = "__import__('os').write(3, bytes.fromhex('{frames.hex()}'))" }}"""
    after = enter(server.new_caller("forger", "submit"), forgery)
    assert after["forger"]["output"]["values"] == [666]
    assert after["forger"]["arguments"] == honest["arguments"] and after["submit"] == honest


def test_an_accepted_rerun_is_made_in_the_name_of_the_submitter(callers):
    source = layer("return x * self.dim", "self.dim = dim").replace("Layer", "Again")
    member = callers["submit"].one(source, "Again")
    flags = ["--member", member["id"], "--text=Wider", "--rerun=init.dim = 5", "--format=json"]
    report = json.loads(callers["read"].client("corrections", "report", *flags).stdout)
    accept = ["corrections", "accept", report["id"], "--reason=Yes", "--format=json"]
    decision = json.loads(callers["admin"].client(*accept).stdout)["decision"]
    assert (report["submitter"], decision["administrator"]) == ("read", "admin")
    [rerun] = callers["read"].results(decision["submission_ids"][0])
    [only] = callers["read"].stub.ListMembers(api.ListMembersRequest(census="Again")).members
    assert (only.id, only.sources[0].submitter) == (rerun.id, "submit")


def test_a_rate_quota_says_when_to_come_back(server, callers):
    slow = server.new_caller("slow", "read", "--requests-per-minute=2")
    slow.client("list")
    assert slow.get("/").status == 200
    error = refusal(slow.stub.ListCensuses, api.ListCensusesRequest())
    assert error.code() == Code.RESOURCE_EXHAUSTED and "2 requests a minute" in error.details()
    trailers = dict(error.trailing_metadata())
    [detail] = error_details_pb2.RpcStatus.FromString(trailers["grpc-status-details-bin"]).details
    delay = error_details_pb2.RetryInfo.FromString(detail.value).retry_delay.ToMilliseconds()
    assert detail.type_url.endswith("/google.rpc.RetryInfo")
    assert 1000 < delay == int(trailers["grpc-retry-pushback-ms"]) <= 30_000
    page = slow.get("/")
    assert page.status == 429 and 1 < int(page.headers["Retry-After"]) <= 30
    assert "2 requests a minute" in slow.client("list", "--deadline=1", status=3).stderr
    assert callers["read"].get("/").status == 200


def test_a_quota_of_queued_jobs_holds_up_only_its_token(server, callers):
    small = server.new_caller("small", "submit", "--max-queued-jobs=1")
    first = small.submit({"m.py": ASLEEP}, request_id="first", repository="r")
    assert "quota of 1 queued jobs" in refusal(small.submit, {"m.py": layer("return x")}).details()
    assert small.submit({"m.py": ASLEEP}, request_id="first", repository="r") == first
    assert callers["submit"].one(layer("return x * 9"))["outcome"] == "OUTCOME_COMPARED"
    callers["admin"].stub.CancelSubmission(api.CancelSubmissionRequest(id=first))
    assert small.results(small.submit({"m.py": layer("return x")}))


def test_a_submission_is_not_parsed_while_its_token_is_over_its_quota(tmp_path):
    with Server(tmp_path / "server", "--workers=1") as server:
        small, other = (
            server.new_caller("small", "submit", "--max-queued-jobs=2"),
            server.new_caller("other", "admin"),
        )
        blocking = other.submit({"m.py": ASLEEP})
        eventually(lambda: other.count("scan") == 1 and server.jobs())
        # Each counts as one job until it is parsed, so both are accepted.
        files = [{f"{i}.py": layer(f"return x * {k}{i}") for i in range(6)} for k in (1, 2)]
        first, second = (small.submit(each) for each in files)
        other.stub.CancelSubmission(api.CancelSubmissionRequest(id=blocking))
        results, events = small.events(first), small.events(second)
        [_, started, *_] = events
        earlier = [e for e in results if int(e.cursor[1:]) < int(started.cursor[1:])]
        assert sum(event.HasField("member") for event in earlier) >= 5


def test_open_then_public_and_reused_children_keep_submitters_apart(tmp_path):
    with Server(tmp_path / "server", "--workers=1", "--public-read", "--isolation=reuse") as server:
        assert server.get("/", Host="rebound.example").status == 403
        assert server.get("/", Host="localhost:1").status == 200
        a, b = server.new_caller("a", "submit"), server.new_caller("b", "submit")
        assert server.get("/", Host="census.example").status == 200
        server.client("list")
        assert refusal(server.submit, {"m.py": ASLEEP}).code() == Code.UNAUTHENTICATED
        large = api.ListCensusesRequest(query="x" * (1 << 20))
        assert "a reader's request" in refusal(server.stub.ListCensuses, large).details()

        files = {"m.py": layer("import os\nreturn x * 0 + os.getpid()")}
        pids = [c.results(c.submit(files))[0].output.values[0] for c in (a, b, a)]
        assert pids[0] == pids[2] != pids[1]
        eventually(lambda: server.metrics()['census_child_replacements_total{reason="submitter"}'])

        for name in "ab":
            census("token", "revoke", name, "--data", server.folder / "data")
        assert refusal(server.submit, files).code() == Code.UNAUTHENTICATED


def test_token_commands_use_the_default_folder_and_name_their_mistakes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert "only to the user who runs it" in census("token", "list").stdout
    census("token", "create", "ci", "--role=submit", "--max-queued-jobs=5")
    listed = census("token", "list", "--data", tmp_path / "census").stdout
    assert listed.startswith("ci: submit") and "5 queued jobs" in listed
    assert (tmp_path / "census").stat().st_mode & 0o077 == 0
    assert "1 to 64 letters" in census("token", "create", "a b", "--role=read", status=2).stderr
    assert "no token has that name" in census("token", "revoke", "x", status=2).stderr
    assert "no data folder" in census("token", "list", "--data=typo", status=2).stderr
