"""64 clients offer ten times what the queues hold. scripts/stress sets CENSUS_CAPACITY higher."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from census.v1 import census_pb2, service_pb2_grpc

from harness import Server, connect

CLIENTS = 64
# In jobs: half as submissions of one job that wait to be parsed, and half as parsed jobs.
CAPACITY = int(os.environ.get("CENSUS_CAPACITY", "8"))
WORKERS = 2


def test_overload_is_refused_with_a_delay_and_all_that_is_accepted_finishes(tmp_path):
    limits = [f"--max-submissions={CAPACITY // 2}", f"--max-backlog={CAPACITY // 2}"]
    with Server(tmp_path / "server", f"--workers={WORKERS}", *limits) as server:
        requests = [
            server.request({"m.py": f"def f(x):\n    return x * {i + 2}"}, "f", request_id=str(i))
            for i in range(10 * CAPACITY)
        ]
        start, refused = threading.Barrier(CLIENTS), []

        def client(number):
            jitter = random.Random(f"{os.environ.get('CENSUS_SEED', 1)} {number}")
            with connect(server.address, ("grpc.use_local_subchannel_pool", 1)) as channel:
                stub = service_pb2_grpc.CensusServiceStub(channel)
                start.wait()
                accepted = []
                for request in requests[number::CLIENTS]:
                    while True:
                        try:
                            accepted.append(stub.Submit(request).submission.id)
                            break
                        except grpc.RpcError as error:
                            assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
                            refused.append(error.details())
                            delay = int(dict(error.trailing_metadata())["grpc-retry-pushback-ms"])
                            time.sleep(delay / 1000 * jitter.uniform(1, 1.5))
                return [server.results(submission) for submission in accepted]

        idle, began, deepest = server.megabytes(), time.monotonic(), 0
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, number) for number in range(CLIENTS)]
            while not all(each.done() for each in clients):
                depths = [value for series, value in server.metrics().items() if "_depth" in series]
                deepest = max(deepest, sum(depths))
                time.sleep(0.1)
        results = [result for each in clients for result in each.result()]

        assert [[member.outcome for member in result] for result in results] == [
            [census_pb2.OUTCOME_COMPARED]
        ] * len(requests)
        metrics = server.metrics()
        assert metrics["census_submissions_total"] == metrics["census_members"] == len(requests)
        assert refused and all("(--max-" in message for message in refused)
        assert CAPACITY // 2 <= deepest <= CAPACITY + WORKERS
        print(
            f"\n{len(requests)} jobs from {CLIENTS} clients in {time.monotonic() - began:.0f} s, "
            f"{len(refused)} refusals, at most {deepest:.0f} of {CAPACITY} waiting, "
            f"{idle:.0f} MB before and {server.megabytes('VmHWM'):.0f} MB at the peak"
        )
