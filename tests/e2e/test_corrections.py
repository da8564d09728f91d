"""Reports, and what deciding on them changes."""

import json

import grpc
import pytest
from census.v1 import correction_pb2
from census.v1 import service_pb2 as api

from harness import Server, layer, members_of, passed, write

SCALED = layer("return x * self.gain + {}", "self.gain = gain", parameters="gain=2.0")


def report(server, member, *flags):
    words = ["corrections", "report", "--member", member["id"], "--text", "Wrong", *flags]
    return json.loads(server.client(*words, "--format=json").stdout)["id"]


def decide(server, verb, number, *flags, **options):
    return server.client("corrections", verb, number, "--reason", "Checked", *flags, **options)


def current(server, member):
    members = members_of(json.loads(server.client("show", "Layer", "--format=json").stdout))
    return [found for found in members if found["code_sha"] == member["code_sha"]]


def resubmit(server, member, *flags):
    server.client(
        "submit", server.folder / member["sources"][0]["repository"], "--name=Layer", *flags
    )


def test_nothing_changes_until_it_is_accepted_and_a_withdrawal_lasts(server):
    member = server.one(SCALED.format(1))
    rejected, accepted = (report(server, member, "--withdraw") for _ in range(2))
    decide(server, "reject", rejected)
    assert current(server, member) == [member]

    cursor = server.stub.GetCensus(api.GetCensusRequest(name="Layer")).cursor
    decide(server, "accept", accepted)
    resubmit(server, member)
    assert current(server, member) == []
    assert server.stub.GetMember(api.GetMemberRequest(id=member["id"])).member.withdrawn
    other = server.one(SCALED.format(2))
    stream = server.stub.WatchCensus(api.WatchCensusRequest(name="Layer", cursor=cursor))
    left, joined = next(stream).change, next(stream).change
    stream.cancel()
    assert (left.member.id, left.membership_changed, joined.member.id) == (
        member["id"],
        True,
        other["id"],
    )


def test_a_corrected_paper_outlasts_the_next_submission(server):
    member = server.one(SCALED.format(3), "Layer", "--paper=wrong")
    copy = server.one(SCALED.format(3), "Layer", "--paper=other")
    repository = member["sources"][0]["repository"]
    decide(server, "accept", report(server, member, "--paper=right", "--repository", repository))
    for _ in range(2):
        [now] = current(server, copy)
        assert sorted(source["paper"]["id"] for source in now["sources"]) == ["other", "right"]
        resubmit(server, member, "--paper=wrong")
    assert repository in server.client("members", "--paper=right").stdout


def test_a_corrected_paper_outlasts_an_edit(server):
    member = server.one(SCALED.format(8), "Layer", "--paper=mistaken")
    decide(server, "accept", report(server, member, "--paper=corrected"))
    write(server.folder / member["sources"][0]["repository"], {"model.py": SCALED.format(9)})
    resubmit(server, member, "--paper=mistaken")
    [now] = server.stub.ListMembers(api.ListMembersRequest(paper="corrected")).members
    assert now.code_sha != member["code_sha"]


def test_a_superseded_member_cannot_be_withdrawn(server):
    member = server.one(SCALED.format(10))
    number = report(server, member, "--withdraw")
    write(server.folder / member["sources"][0]["repository"], {"model.py": SCALED.format(11)})
    resubmit(server, member)
    assert "has been superseded" in decide(server, "accept", number, status=2).stderr
    assert f"Correction {number}, open" in server.client("corrections", "list", "--open").stdout


def test_no_rerun_brings_a_withdrawn_member_back(server):
    member = server.one(SCALED.format(12))
    decide(server, "accept", report(server, member, "--withdraw"))
    rerun = report(server, member, "--rerun=init.gain=3")
    assert "has been withdrawn" in decide(server, "accept", rerun, status=2).stderr
    server.client("admin", "rerun", "Layer")
    assert current(server, member) == []


def test_a_rerun_that_fails_changes_nothing_and_says_why(server):
    member = server.one(SCALED.format(13))
    number = report(server, member, "--rerun=init.heads=4")
    said = decide(server, "accept", number, status=2).stderr
    assert "nothing was changed" in said and "'heads'" in said
    assert current(server, member) == [member]
    decide(server, "reject", number)


def test_a_rerun_supersedes_the_member(server):
    member = server.one(SCALED.format(4), "Layer", "--paper=p")
    number = report(server, member, "--rerun", "init.gain = 3")
    done = decide(server, "accept", number, "--rerun", "init.gain = 5", "--format=json")
    [submission] = json.loads(done.stdout)["decision"]["submission_ids"]
    server.client("wait", submission)
    [now] = current(server, member)
    assert passed(now) == {"gain": "5"} and now["sources"][0]["paper"]["id"] == "p"
    assert (
        "nothing to rerun"
        in decide(server, "accept", report(server, member, "--rerun=init.gain=1"), status=2).stderr
    )


def test_a_decision_is_final_and_needs_a_reason(server):
    number = report(server, server.one(SCALED.format(5)))
    assert (
        "reason is empty"
        in server.client("corrections", "reject", number, "--reason= ", status=2).stderr
    )
    assert f"Correction {number}, open" in server.client("corrections", "list", "--open").stdout
    assert decide(server, "reject", number).stdout == decide(server, "reject", number).stdout
    assert "decisions are final" in decide(server, "accept", number, "--withdraw", status=2).stderr
    assert f"Correction {number}," not in server.client("corrections", "list", "--open").stdout
    assert "no correction '999'" in decide(server, "reject", 999, status=2).stderr


def test_a_report_is_filed_once_and_cannot_bring_its_own_decision(server):
    server.one(SCALED.format(6))
    given = correction_pb2.Correction(
        census="layer", text="A", state="CORRECTION_STATE_ACCEPTED", decision={"reason": "Mine"}
    )
    request = api.CreateCorrectionRequest(request_id="r", correction=given)
    first = server.stub.CreateCorrection(request).correction
    assert (first.census, first.state, first.HasField("decision")) == (
        "Layer",
        correction_pb2.CORRECTION_STATE_OPEN,
        False,
    )
    assert server.stub.CreateCorrection(request).correction == first
    request.correction.text = "B"
    with pytest.raises(grpc.RpcError, match="different report"):
        server.stub.CreateCorrection(request)


def test_decisions_survive_a_restart_and_are_paged(tmp_path):
    with Server(tmp_path, "--workers=1") as server:
        member = server.one(SCALED.format(7))
        numbers = [report(server, member) for _ in range(11)]
        decide(server, "reject", numbers[0])
        server.process.kill()
    with Server(tmp_path, "--workers=1") as server:
        page = server.stub.ListCorrections(api.ListCorrectionsRequest(page_size=2))
        rest = server.stub.ListCorrections(
            api.ListCorrectionsRequest(page_token=page.next_page_token)
        )
    assert [c.id for c in [*page.corrections, *rest.corrections]] == numbers[::-1]
    assert rest.corrections[-1].decision.reason == "Checked"
