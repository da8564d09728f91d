"""A member that sources at several paths share names no path of one that has left."""

import json

import pytest
from census.v1 import service_pb2 as api

from harness import layer, members_of

RAISES = layer("raise KeyError('never')")
NAN_GRADIENT = layer("return (x - x).sqrt() + x")


def places_in(member):
    located = [member["failure"]] if "failure" in member else member["findings"]
    return {
        (one["location"]["path"], one["location"]["line"]) for one in located if "location" in one
    }


def shown(server, name):
    [member] = members_of(json.loads(server.client("show", name, "--format=json").stdout))
    return member


@pytest.mark.parametrize("leaving", ["deleted", "retired"])
@pytest.mark.parametrize("lines_above", [0, 2])
@pytest.mark.parametrize("source", [RAISES, NAN_GRADIENT], ids=["failure", "finding"])
def test_places_move_to_the_source_that_stays(server, source, lines_above, leaving):
    name = f"Layer{len(source)}_{lines_above}_{leaving}"
    source = source.replace("Layer", name)
    staying = "# A comment.\n" * lines_above + source
    server.events(server.submit({"stays/m.py": staying}, name))
    submission = server.submit({"private/n.py": source}, name, repository=name)
    server.events(submission)
    last_line = len(source.splitlines())
    assert places_in(shown(server, name)) == {("private/n.py", last_line)}

    server.client(*(["admin", "delete", submission] if leaving == "deleted" else ["retire", name]))
    member = shown(server, name)
    assert places_in(member) == {("stays/m.py", last_line + lines_above)}
    assert "private" not in json.dumps(member)
    assert "failure" in member or any(
        '"path": "stays/m.py"' in f["script"] for f in member["findings"]
    )


def test_the_history_of_one_source_names_no_path_of_another(server):
    server.events(server.submit({"first.py": RAISES}, repository="first"))
    submission = server.submit({"private.py": RAISES})
    server.events(submission)
    server.client("retire", "first")
    server.client("admin", "delete", submission)
    stream = server.stub.WatchCensus(api.WatchCensusRequest(name="Layer"))
    history = [next(stream).change for _ in range(4)]
    stream.cancel()
    assert "private" not in str(history)
    assert history[2].member.failure.location.path == "first.py"
    stored = server.stub.GetMember(api.GetMemberRequest(id=history[0].member.id)).member
    assert stored.failure.location.path == "first.py"
