import importlib.util
import json
from pathlib import Path

import pytest

from harness import members_of


@pytest.mark.skipif(not importlib.util.find_spec("timm"), reason="the CUDA environment has no timm")
def test_a_census_of_attention_over_timms_source(server):
    timm = Path(importlib.util.find_spec("timm").origin).parent
    report = json.loads(server.client("submit", timm, "--name=Attention", "--format=json").stdout)
    assert report["summary"]["implementation_count"] >= 5
    by_path = {source["path"]: m for m in members_of(report) for source in m["sources"]}
    assert (
        by_path["layers/attention.py"]["reference"]
        == "multi-head self-attention with an output bias only"
    )
