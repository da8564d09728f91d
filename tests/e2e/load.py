"""Clients that submit and watch through any breaks, and a model of what they must see.

The model is a dictionary from each source to the factor that it was last submitted with.
"""

import contextlib
import itertools
import math
import os
import random
import signal
import threading
import time

import grpc
from census.v1 import census_pb2, service_pb2_grpc, submission_pb2
from census.v1 import service_pb2 as api

from harness import children_of, connect, eventually, is_running

SEED = int(os.environ.get("CENSUS_SEED", "1"))
QUICK = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 200)]


def persistently(call, seconds=300):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE and time.monotonic() < deadline
            time.sleep(0.05)


def follow(watch, request, events, seconds=300):
    """Appends a stream's events, and resumes it after each break."""

    def resume():
        request.cursor = events[-1].cursor if events else ""
        for event in watch(request):
            events.append(event)

    persistently(resume, seconds)
    return events


def factor_of(member, unit):
    assert member.outcome == census_pb2.OUTCOME_COMPARED and member.family, member
    return round(member.output.values[0] / unit)


class Rotating:
    """A stub that sends each call to the next server, as a load balancer would."""

    def __init__(self, servers):
        self._stubs = [
            service_pb2_grpc.CensusServiceStub(connect(s.address, *QUICK)) for s in servers
        ]
        self._turns = itertools.count()

    def __getattr__(self, name):
        return lambda *args: getattr(self._stubs[next(self._turns) % len(self._stubs)], name)(*args)


class Load:
    def __init__(self, *servers):
        server = servers[0]
        # Only its stub is used, which outlasts each server on those addresses.
        self.api = server.holding("")
        self.api.stub = Rotating(servers)
        self.done = threading.Event()
        self.model, self.streams, self.changes = {}, {}, []
        [member] = server.results(server.submit({"m.py": "def unit(x):\n    return x"}, "unit"))
        self.unit = member.output.values[0]

    def submit_until_done(self, client):
        choose = random.Random(f"{SEED} {client}")
        for turn in itertools.takewhile(lambda _: not self.done.is_set(), itertools.count()):
            # Some code is new, and some is cached or in flight for another client.
            factors = {
                f"{i}.py": choose.randrange(2, choose.choice([9, 99_999, 99_999]))
                for i in choose.sample(range(6), 3)
            }
            files = {path: f"def f(x):\n    return x * {k}" for path, k in factors.items()}
            submission = persistently(
                lambda files=files, turn=turn: self.api.submit(
                    files, "f", str(client), request_id=f"{client} {turn}"
                )
            )
            self.model |= {(str(client), path): k for path, k in factors.items()}
            request = api.WatchSubmissionRequest(id=submission)
            events = self.streams[submission] = follow(self.api.stub.WatchSubmission, request, [])
            assert events[-1].submission.state == submission_pb2.SUBMISSION_STATE_DONE, events[-1]
            results = [
                (e.member.sources[0].path, factor_of(e.member, self.unit))
                for e in events
                if e.HasField("member")
            ]
            assert sorted(results) == sorted(factors.items())

    def watch_census(self):
        """For the whole test, however long that is."""
        follow(self.api.stub.WatchCensus, api.WatchCensusRequest(name="f"), self.changes, math.inf)

    def check(self, server, count_rows):
        for submission, events in self.streams.items():
            assert server.events(submission) == events
        members = server.stub.ListMembers(api.ListMembersRequest(census="f")).members
        held = [
            ((s.repository, s.path), factor_of(m, self.unit)) for m in members for s in m.sources
        ]
        assert sorted(held) == sorted(self.model.items())

        # One more change, which the watcher sees only after all others.
        server.submit({"m.py": "def f(x):\n    return -x"}, "f", "last")
        eventually(lambda: self.changes[-1].change.member.sources[0].repository == "last")
        replayed = {}
        for event in self.changes[:-1]:
            [source] = event.change.member.sources
            key, factor = (
                (source.repository, source.path),
                factor_of(event.change.member, self.unit),
            )
            if event.change.kind == census_pb2.CHANGE_KIND_LEFT:
                assert replayed.pop(key) == factor
            else:
                assert key not in replayed
                replayed[key] = factor
        assert replayed == self.model

        counts = [count_rows(table) for table in ("submissions", "sources")]
        assert counts == [len(self.streams) + 2, 3 * len(self.streams) + 2]


def kill(pid):
    """Also waits until it and all its descendants are gone."""
    family = [pid]
    for member in family:
        family += children_of(member)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_running, family)))
