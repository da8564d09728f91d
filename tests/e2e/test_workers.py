"""The flags that choose a device and an isolation. tests/worker has the workers themselves."""

import json
import os

import pytest
from census.v1 import service_pb2 as api
from census.v1 import submission_pb2

from harness import CHECKOUT, Server, census, layer, members_of

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "CENSUS_DEVICE": "auto"}


def results_on(server):
    references = CHECKOUT / "server/catalogue/references.py"
    done = server.client(
        "submit", CHECKOUT / "examples/attention", references, "--all", "--format=json"
    )
    members = [m for report in json.loads(done.stdout)["censuses"] for m in members_of(report)]
    return {member["id"]: member | {"sources": None} for member in members}


def test_reused_workers_give_what_forked_ones_give(server, tmp_path):
    with Server(tmp_path, "--isolation=reuse", "--workers=1", environment=NO_GPU) as reusing:
        assert results_on(reusing) == results_on(server)
        replaced = {
            name: count for name, count in reusing.metrics().items() if "replacements" in name
        }
        assert replaced['census_child_replacements_total{reason="state"}'] == 0
        assert len(reusing.jobs()) == 1
        info = reusing.stub.GetServerInfo(api.GetServerInfoRequest())
    assert (
        info.isolation == api.ISOLATION_REUSE and "share a sandboxed process" in info.guarantees[1]
    )
    assert server.stub.GetServerInfo(api.GetServerInfoRequest()).isolation == api.ISOLATION_FORK


def test_auto_says_why_it_chose_the_cpu(tmp_path):
    with Server(tmp_path, "--workers=1", environment=NO_GPU) as server:
        assert "running on the CPU, since" in server.log.read_text()
        assert (
            server.stub.GetServerInfo(api.GetServerInfoRequest()).device
            == submission_pb2.DEVICE_CPU
        )
        root = server.checkout({"m.py": layer("return x")})
        server.client("submit", root, "--name=Layer", "--device=cpu")
        refused = server.client("submit", root, "--name=Layer", "--device=cuda", status=2)
    assert "this server runs on the CPU" in refused.stderr


@pytest.mark.parametrize(
    ("device", "status", "complaint"),
    [("cuda", 3, "needs a usable GPU, but"), ("gpu", 2, "not auto, cpu")],
)
def test_a_device_that_is_not_there_is_a_clear_error(tmp_path, device, status, complaint):
    done = census(
        "serve", "--device", device, "--data", tmp_path, status=status, env=os.environ | NO_GPU
    )
    assert complaint in done.stderr


def test_the_cuda_environment_differs_only_where_it_must():
    cpu, cuda = (
        {
            line.strip(" -")
            for line in (CHECKOUT / name).read_text().splitlines()
            if line.startswith("  - ")
        }
        for name in ("environment.yml", "environment-cuda.yml")
    )
    need_torchvision = {"torchvision", "timm", "segmentation-models-pytorch"}
    assert {package.split("=")[0] for package in cpu ^ cuda} == {"pytorch", *need_torchvision}


def test_a_worker_imports_what_a_job_had_to_import_late(tmp_path):
    module = "torch.utils.benchmark"
    late = layer(f"importlib.import_module('{module}')\nreturn x") + "import importlib\n"
    asks = layer(f"assert '{module}' in sys.modules\nreturn x") + "import sys\n"
    other = late.replace(module, "wave"), asks.replace(module, "wave")
    with Server(tmp_path, "--workers=1") as server:
        assert server.one(asks + "Layer.first = 1\n")["outcome"] == "OUTCOME_RAISED"
        outcomes = [server.one(source)["outcome"] for source in (late, asks, *other)]
    # Only within the packages of --preload.
    assert outcomes == ["OUTCOME_COMPARED"] * 3 + ["OUTCOME_RAISED"]
