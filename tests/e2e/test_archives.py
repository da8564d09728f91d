"""TorchScript and torch.export archives, and the files that are mistaken for them."""

import io
import json
import zipfile

import onnx
import pytest
import torch

from archives import build, exported, saved, scripted, traced
from harness import kinds, layer, passed, write

ATTENTION = layer(
    """
    q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4).unbind(0)
    weights = (q @ k.transpose(-1, -2) * 0.5).float().softmax(-1)
    return self.out((weights @ v).transpose(1, 2).flatten(2)), weights
    """,
    "self.norm, self.qkv, self.out = nn.LayerNorm(dim), nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)",
)


def module(tmp_path, source, dim=8):
    return build(write(tmp_path, {"made.py": source}) / "made.py", dim)


def test_a_class_and_its_archives_share_a_cluster_and_a_family(server, tmp_path):
    made = module(tmp_path, ATTENTION)
    # The names mislead on purpose: the content decides.
    files = {
        "m.py": ATTENTION,
        "script.pt2": scripted(made),
        "export.pt": exported(made, 3, 5, 8, dynamic=True),
    }
    found = server.examine(
        files | {"traced.bin": traced(made, 2, 4, 8), "fixed.pt2": exported(made, 2, 4, 8)}
    )
    assert [found[path]["form"] for path in files] == [
        "FORM_CLASS",
        "FORM_TORCHSCRIPT",
        "FORM_EXPORTED_PROGRAM",
    ]
    assert len({member["cluster_id"] for member in found.values()}) == 1
    assert {found[path]["family"] for path in files} == {found["m.py"]["family"]} != {""}
    assert found["fixed.pt2"]["no_family_reason"] == "the archive has fixed shapes"


def test_an_archive_runs_at_its_own_size_with_its_saved_weights(server, tmp_path):
    made = module(
        tmp_path, layer("return self.fc(x) * 0 + self.fc.bias", "self.fc = nn.Linear(dim, 9)"), 48
    )
    torch.nn.init.constant_(made.fc.bias, 7)
    found = server.examine({"a.pt": scripted(made), "b.pt2": exported(made, 2, 4, 48)})
    assert {(m["bucket"], m["output"]["values"][0]) for m in found.values()} == {
        ("3/float/float32[2,4,48]", 7)
    }


def test_baked_float32_constants_cost_the_family(server, tmp_path):
    made = module(
        tmp_path, layer("return x * self.t", "self.register_buffer('t', torch.arange(dim) / 7)")
    )
    assert (
        "float32 constants" in server.examine({"a.pt": scripted(made)})["a.pt"]["no_family_reason"]
    )


def test_a_scripted_failure_has_its_class_and_the_authors_line(server, tmp_path):
    source = layer("if x.numel() > 0:\n    raise ValueError('never')\nreturn x")
    failure = server.examine({"a.pt": scripted(module(tmp_path, source))})["a.pt"]["failure"]
    assert (failure["exception"], failure["message"]) == ("ValueError", "never")
    assert "raise" in source.splitlines()[failure["location"]["line"] - 1]


def test_an_unknown_operator_is_named(server, tmp_path):
    library = torch.library.Library("lab", "DEF")
    library.define("mix(Tensor x) -> Tensor")
    library.impl("mix", torch.clone, "CompositeExplicitAutograd")
    made = module(tmp_path, layer("return torch.ops.lab.mix(x)"))
    for member in server.examine(
        {"a.pt": scripted(made), "b.pt2": exported(made, 2, 4, 8)}
    ).values():
        assert member["outcome"] == "OUTCOME_INVALID_ARTIFACT"
        assert "unknown operator lab" in member["failure"]["message"]


def inductor_package():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("model/archive_format", "pt2")
        archive.writestr("model/data/aotinductor/model/kernel.wrapper.so", b"\x7fELF")
    return buffer.getvalue()


def legacy_checkpoint():
    return saved(lambda v, f: torch.save(v, f, _use_new_zipfile_serialization=False), torch.ones(2))


@pytest.mark.parametrize(
    ("make", "said", "instead"),
    [
        (
            lambda: saved(torch.save, torch.nn.Linear(2, 2).state_dict()),
            "checkpoint",
            "torch.export.save",
        ),
        (legacy_checkpoint, "checkpoint", "Python source"),
        (
            lambda: onnx.helper.make_model(
                onnx.helper.make_graph([], "g", [], [])
            ).SerializeToString(),
            "ONNX",
            "Python source",
        ),
        (inductor_package, "AOTInductor", "torch.export.save"),
        (
            lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
            "Git LFS",
            "git lfs pull",
        ),
        (lambda: scripted(torch.nn.Linear(8, 8))[:900], "truncated", "again"),
        (lambda: b"", "empty", "Python source"),
    ],
)
def test_what_is_no_archive_is_told_what_it_is(server, make, said, instead):
    member = server.examine({"model.pt": make()})["model.pt"]
    assert member["outcome"] == "OUTCOME_INVALID_ARTIFACT"
    assert said in member["failure"]["message"] and instead in member["failure"]["message"]


FUSED = layer(
    """
    q, k, v = (t.unflatten(-1, (2, -1)).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).view(x.shape)
    """,
    "self.qkv = nn.Linear(dim, 3 * dim)",
)
HEADS = layer(
    "return self.out(self.attend(x, x, x, need_weights=False)[0])",
    "self.attend = nn.MultiheadAttention(dim, heads, batch_first=True)\n"
    "self.out = nn.Linear(dim, out_dim)",
    parameters="dim, heads, out_dim",
)
DECLARES_HEADS = 'version = 1\n[[implementation]]\nsymbol = "Layer"\ninit = { heads = 2 }\n'


def test_a_view_after_fused_attention_keeps_the_family(server, tmp_path):
    made = build(write(tmp_path, {"made.py": HEADS}) / "made.py", 8, 2, 8)
    found = server.examine(
        {
            "view.py": FUSED,
            "copy.py": FUSED.replace(".view(", ".contiguous().view("),
            "heads.py": HEADS,
            "heads.pt2": exported(made, 3, 5, 8, dynamic=True),
        }
    )
    assert found["view.py"]["family"] == found["copy.py"]["family"] != ""
    assert found["heads.pt2"]["family"] == found["heads.py"]["family"] != ""


def test_a_view_after_the_math_kernel_keeps_the_family(server):
    source = FUSED.replace("return", "with sdpa_kernel(SDPBackend.MATH): return").replace(
        ".transpose(1, 2).view(x.shape)", ".view(-1, x.size(1), q.size(-1))"
    )
    assert server.one("from torch.nn.attention import SDPBackend, sdpa_kernel\n" + source)["family"]


RECORDS = {
    "model output": "from transformers.utils import ModelOutput\n@dataclasses.dataclass\n"
    "class Output(ModelOutput):\n    z: object = None\n    a: object = None\n    b: object = None\n",
    "dataclass": "@dataclasses.dataclass\nclass Output:\n    z: object\n    a: object\n"
    "    b: object = None\n",
    "named tuple": "Output = collections.namedtuple('Output', 'z a')\n",
}


@pytest.mark.parametrize("kind", RECORDS)
def test_an_archive_may_return_a_class_that_the_worker_lacks(server, tmp_path, kind):
    source = f"import collections, dataclasses\n{RECORDS[kind]}" + layer(
        "return Output(z=x.tanh(), a=(x * 2, x.sin()))"
    )
    made = module(tmp_path, source)
    output = type(made(torch.ones(1)))
    if kind == "dataclass":
        torch.export.register_dataclass(output, serialized_type_name="lab.Output")
    elif kind == "named tuple":
        torch.utils._pytree._register_namedtuple(output, serialized_type_name="made.Output")
    found = server.examine({"m.py": source, "m.pt2": exported(made, 3, 5, 8, dynamic=True)})
    assert found["m.pt2"]["output"] == found["m.py"]["output"]
    assert found["m.pt2"]["family"] == found["m.py"]["family"] != ""


def test_a_static_archive_is_compared_at_its_own_shapes_and_sizes(server, tmp_path):
    made = build(write(tmp_path, {"m.py": HEADS}) / "m.py", 16, 4, 10)
    at_zero = HEADS.replace("return self.out(", "return (x[..., :1] == 0) + self.out(")
    write(tmp_path, {"m.pt2": exported(made, 3, 7, 16), "at_zero.py": at_zero})
    same = json.loads(server.client("diff", "m.py:Layer", "m.pt2", "--format=json").stdout)
    assert passed(same["a"]) == {"dim": "16", "heads": "4", "out_dim": "10"}
    assert passed(same["a"], "call") == {"x": [3, 7, 16]}
    assert {"large", "small"} < set(same["agreeing_probes"]) and same["planned_probe_count"] > 5
    assert (
        "On the probe zeros" in server.client("diff", "m.pt2", "at_zero.py:Layer", status=1).stdout
    )

    write(tmp_path, {"census.toml": DECLARES_HEADS})
    assert "Verdict: different" in server.client("diff", "m.py:Layer", "m.pt2", status=1).stdout


def test_a_deep_archive_is_compared_and_is_not_called_constant(server, tmp_path):
    source = layer(
        "return self.stack(x)",
        "self.stack = nn.Sequential(*(nn.TransformerEncoderLayer(dim, 2, 16, batch_first=True) for _ in range(24)))",
    )
    made = build(write(tmp_path, {"made.py": source}) / "made.py", 8)
    member = server.examine({"deep.pt2": exported(made, 2, 4, 8)})["deep.pt2"]
    assert member["outcome"] == "OUTCOME_COMPARED"
    assert not kinds(member)
    assert not member["family"]


def test_each_instance_of_an_archive_has_state_of_its_own(server, tmp_path):
    source = layer(
        "self.calls.add_(1)\nreturn x * self.calls", "self.register_buffer('calls', torch.ones(()))"
    )
    made = build(write(tmp_path, {"made.py": source}) / "made.py", 8)
    archive = exported(made, 2, 4, 8)
    assert made.calls == torch.ones(())
    found = server.examine({"m.py": source, "m.pt2": archive})
    first, second = (
        [probe.get("digest") for probe in member["probes"][:3]] for member in found.values()
    )
    assert all(first)
    assert first == second
