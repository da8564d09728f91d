"""Real servers and the real client, for the tests to drive."""

import copy
import functools
import hashlib
import http.client
import itertools
import json
import os
import re
import subprocess
import textwrap
import time
from pathlib import Path

import grpc
import pytest
from census.v1 import admin_pb2_grpc, service_pb2_grpc, submission_pb2
from census.v1 import service_pb2 as api

import postgres

BIN = Path(os.environ["CENSUS_BIN"])
CHECKOUT = Path(__file__).resolve().parents[2]
HEADER = "import math\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
PROGRESS = re.compile(r"^census: [\w ]+ \(\d+ s\)\n", re.MULTILINE)
_numbers = itertools.count()


def census(*words, status=0, **options):
    command = [BIN / "census", *map(str, words)]
    # A copy, since an import on another thread may change the real one while this starts.
    options.setdefault("env", dict(os.environ))
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    # Whether there are any depends on the machine's speed.
    done.stderr = PROGRESS.sub("", done.stderr)
    return done


def next_message(client):
    """The next line of a started client's stderr that isn't progress."""
    return next(line for line in client.stderr if not PROGRESS.match(line))


def start(*words, **options):
    """The client, while it runs."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([BIN / "census", *map(str, words)], **pipes, **options)


def code(text):
    return HEADER + textwrap.dedent(text)


def layer(forward, init="", call="x", parameters="dim"):
    """The source of a class `Layer`, from the bodies of its two methods."""

    def body(text):
        return textwrap.indent(textwrap.dedent(text).strip(), " " * 8)

    return (
        f"{HEADER}class Layer(nn.Module):\n    def __init__(self, {parameters}):\n"
        f"        super().__init__()\n{body(init)}\n"
        f"    def forward(self, {call}):\n{body(forward)}\n"
    )


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def members_of(report):
    compared = (m for b in report["buckets"] for c in b["clusters"] for m in c["members"])
    return [*compared, *report["not_compared"]]


def passed(member, part="init"):
    """The arguments that weren't left at their defaults: Python text, or an array's shape."""

    def plain(value):
        if "tuple" in value:
            return tuple(map(plain, value["tuple"]["items"]))
        return value.get("python") or value["array"]["shape"]

    return {
        argument["name"]: plain(argument["value"])
        for argument in member["arguments"][part]
        if argument["origin"] != "ORIGIN_DEFAULT"
    }


def fit_of(member):
    assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]
    return passed(member), passed(member, "call")


def kinds(member):
    return {finding["kind"].removeprefix("FINDING_KIND_") for finding in member["findings"]}


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def children_of(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            found += map(int, task.read_text().split())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def refusal(call, *args, **options):
    """The error that a call must end in."""
    with pytest.raises(grpc.RpcError) as raised:
        result = call(*args, **options)
        if isinstance(result, grpc.Call):
            list(result)
    return raised.value


def connect(address, *options):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0), *options])


class Bearer:
    """A stub whose calls carry a token."""

    def __init__(self, stub, token):
        self._stub, self._metadata = stub, [("authorization", f"Bearer {token}")] if token else []

    def __getattr__(self, name):
        return functools.partial(getattr(self._stub, name), metadata=self._metadata)


def default_store(folder):
    """Under postgres.py, each folder's server has a database there."""
    url = os.environ.get("CENSUS_TEST_POSTGRES")
    return url and postgres.database(url, "s" + hashlib.sha256(bytes(folder)).hexdigest()[:16])


class Server:
    def __init__(
        self, folder, *flags, listen="127.0.0.1:0", environment=None, under=(), store=None
    ):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.log = folder / "log"
        self.store = ["--data", folder / "data"]
        if store := store or default_store(folder):
            self.store = ["--store", store]
        addresses = ["--listen", listen, "--http", "127.0.0.1:0", *self.store]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*under, BIN / "census", "serve", *addresses, *map(str, flags)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"CENSUS_DRAIN_TIMEOUT": "0"} | (environment or {}),
            )
        names = [] if "--mode=worker" in flags else ["grpc", "http"]
        names += [name for name in ("health", "metrics") if f"--{name}=127.0.0.1:0" in flags]
        ready = [self.process.stdout.readline().split() for _ in names]
        assert all(ready), self.log.read_text()
        self.ports = dict(ready)
        self.address = self.ports.get("grpc", "")
        self.http = self.ports.get("http") or self.ports["metrics"]
        self.channel = connect(self.address)
        self.stub = service_pb2_grpc.CensusServiceStub(self.channel)
        self.admin = admin_pb2_grpc.AdminServiceStub(self.channel)
        self.token = ""

    def holding(self, token):
        """The same server, for a caller with this token."""
        other = copy.copy(self)
        other.token = token
        other.stub = Bearer(service_pb2_grpc.CensusServiceStub(self.channel), token)
        other.admin = Bearer(admin_pb2_grpc.AdminServiceStub(self.channel), token)
        return other

    def new_caller(self, name, role, *flags):
        made = census("token", "create", name, "--role", role, *self.store, *flags)
        return self.holding(made.stdout.strip())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()
        self.process.terminate()
        self.process.communicate()

    def client(self, *words, **options):
        token = ["--token", self.token] if self.token else []
        return census(*words, "--server", self.address, *token, **options)

    def checkout(self, files):
        return write(self.folder / f"repo{next(_numbers)}", files)

    def examine(self, files, name="Layer", *flags):
        """Submits a new repository, and returns its members by path."""
        root = self.checkout(files)
        found = (".py", ".ipynb", ".toml", ".yaml", ".json")
        archives = [root / path for path in files if not path.lower().endswith(found)]
        done = self.client("submit", root, *archives, "--name", name, "--format=json", *flags)
        return {
            source["path"]: member
            for member in members_of(json.loads(done.stdout))
            for source in member["sources"]
            if source["repository"] == root.name
        }

    def one(self, source, name="Layer", *flags):
        return self.examine({"model.py": source}, name, *flags)["model.py"]

    def request(self, files, name="Layer", repository=None, **fields):
        """Uploads the files, and returns a request that submits them."""
        hashes = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in files.items()}
        self.stub.UploadFiles(
            api.UploadFilesRequest(sha256=hashes[path], data=text.encode(), last=True)
            for path, text in files.items()
        )
        message = submission_pb2.Repository(
            name=repository or f"repo{next(_numbers)}",
            files=[submission_pb2.File(path=path, sha256=sha) for path, sha in hashes.items()],
        )
        return api.SubmitRequest(repositories=[message], names=[name], **fields)

    def submit(self, *args, **fields):
        return self.stub.Submit(self.request(*args, **fields)).submission.id

    def events(self, submission, cursor=""):
        return list(
            self.stub.WatchSubmission(api.WatchSubmissionRequest(id=submission, cursor=cursor))
        )

    def results(self, submission):
        return [event.member for event in self.events(submission) if event.HasField("member")]

    def get(self, path, method="GET", **headers):
        """The response, with its body as `text`."""
        connection = http.client.HTTPConnection(self.http)
        token = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection.request(method, path, headers=token | headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def metrics(self):
        samples = re.findall(r"^(census_\S+) (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return {series: float(value) for series, value in samples}

    def count(self, step):
        """How many children have done this step."""
        return self.metrics()[f'census_run_seconds_count{{step="{step}"}}']

    def jobs(self):
        return [job for worker in children_of(self.process.pid) for job in children_of(worker)]

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6
