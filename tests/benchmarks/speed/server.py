"""A real server, and the real client."""

import http.client
import json
import os
import re
import resource
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from census.v1 import service_pb2 as api
from census.v1.service_pb2_grpc import CensusServiceStub

from speed.commands import cost_of
from speed.workload import Repository

CLIENT = Path(os.environ["CENSUS_BIN"]) / "census"
LOCAL = [("grpc.enable_http_proxy", 0)]


@dataclass(frozen=True)
class Server:
    pid: int
    address: str
    http: str

    def submit(self, repository: Repository) -> tuple[float, list[dict[str, Any]]]:
        """Returns the seconds from the client's start to its report, and the members."""
        cost = cost_of(CLIENT, "submit", repository.root, "--server", self.address, "--format=json")
        censuses = json.loads(cost.output)["censuses"]
        if failed := [member for census in censuses for member in census["not_compared"]]:
            raise RuntimeError(f"an implementation was not compared: {failed[0]}")
        clusters = (
            c for census in censuses for bucket in census["buckets"] for c in bucket["clusters"]
        )
        return cost.seconds, [member for cluster in clusters for member in cluster["members"]]

    def throughput(self, repository: Repository) -> float:
        seconds, members = self.submit(repository)
        if sum(bool(member["family"]) for member in members) != len(repository.implementations):
            raise RuntimeError("an implementation has no family")
        return len(members) / seconds

    def fill(self, repository: Repository) -> None:
        """As submit, but without fetching the censuses."""
        for _ in self.events_of(repository.root):
            pass

    def events_of(self, root: Path, *flags: str) -> Iterator[Any]:
        """Submits the folder."""
        cost = cost_of(CLIENT, "submit", root, *flags, "--server", self.address, "--detach")
        with grpc.insecure_channel(self.address, LOCAL) as channel:
            request = api.WatchSubmissionRequest(id=cost.output.strip())
            yield from CensusServiceStub(channel).WatchSubmission(request)

    def stop(self) -> resource.struct_rusage:
        """Returns what it and all its workers have used."""
        os.kill(self.pid, signal.SIGTERM)
        return os.wait4(self.pid, 0)[2]

    def get(self, path: str) -> str:
        connection = http.client.HTTPConnection(self.http)
        connection.request("GET", path)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        if response.status != 200:
            raise RuntimeError(f"{path} gave {response.status}")
        return text

    def metrics(self) -> dict[str, float]:
        samples = re.findall(r"^census_(\S+) (\S+)$", self.get("/metrics"), re.MULTILINE)
        return {series: float(value) for series, value in samples}

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def serve(parent: Path, *flags: str, client: Path = CLIENT) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir=parent) as data, open(f"{data}/log", "w") as log:
        addresses = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0", f"--data={data}", "--device=cpu"]
        with subprocess.Popen(
            [client, "serve", *addresses, *flags], stdout=subprocess.PIPE, stderr=log, text=True
        ) as process:
            try:
                assert process.stdout
                address, web = (process.stdout.readline().split()[1] for _ in range(2))
                yield Server(process.pid, address, web)
            finally:
                process.terminate()
