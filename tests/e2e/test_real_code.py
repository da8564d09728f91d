import importlib.util
import json
from pathlib import Path

from harness import members_of


def test_a_census_of_attention_over_timms_source(server):
    timm = Path(importlib.util.find_spec("timm").origin).parent
    report = json.loads(server.client("submit", timm, "--name=Attention", "--format=json").stdout)
    assert report["summary"]["implementation_count"] >= 5
    by_path = {source["path"]: m for m in members_of(report) for source in m["sources"]}
    assert (
        by_path["layers/attention.py"]["reference"]
        == "multi-head self-attention with an output bias only"
    )
