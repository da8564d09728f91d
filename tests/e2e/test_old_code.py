"""Code that was written for an older torch or transformers, or that needs more than a plain call."""

import pytest

from harness import layer, write
from project import aspects, check, commit

ROUTINES = [
    "    def train(self, data, device):\n        raise SystemExit\n",
    "    def train(self, loader):\n        raise SystemExit\n",
    "    def eval(self, loader):\n        raise SystemExit\n",
]
WINDOWED = "x[0], 4, 2, window=torch.hann_window(4)"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            f"torch.stft({WINDOWED})",
            f"torch.view_as_real(torch.stft({WINDOWED}, return_complex=True))",
        ),
        (
            "torch.istft(x.view(2, 4, 4, 2), 6)",
            "torch.istft(torch.view_as_complex(x.view(2, 4, 4, 2)), 6)",
        ),
        ("torch.rfft(x, 2)", "torch.view_as_real(torch.fft.rfft2(x))"),
        (
            "torch.rfft(x, 1, normalized=True, onesided=False)",
            "torch.view_as_real(torch.fft.fft(x)) / math.sqrt(x.size(-1))",
        ),
        ("torch.irfft(torch.rfft(x, 2), 2, signal_sizes=x.shape[1:])", "x"),
        ("torch.irfft(torch.rfft(x, 1, onesided=False), 1, onesided=False)", "x"),
        ("torch.irfft(torch.rfft(x[..., 1:], 1), 1)", "x[..., 1:]"),
        ("torch.symeig(x @ x.mT).eigenvalues", "torch.linalg.svdvals(x @ x.mT).flip(-1)"),
    ],
)
def test_a_function_from_before_complex_numbers_keeps_its_meaning(server, old, new):
    before, now = (server.one(layer(f"return {call}")) for call in (old, new))
    assert before["family"] == now["family"] != "", (before["failure"], before["no_family_reason"])
    assert "restored the removed form" in before["adaptations"][0] and now["adaptations"] == []


@pytest.mark.parametrize(
    "frequencies",
    [
        "config.rope_theta ** -(torch.arange(0, 4, 2) / 4)",
        "ROPE_INIT_FUNCTIONS['default'](config, None)[0]",
        "torch.tensor([1, 0.01]) if config.rope_scaling is None else config.rope_scaling['type']",
    ],
)
def test_a_copy_of_an_older_llama_finds_its_rotary_settings(server, frequencies):
    imports = (
        "from transformers import LlamaConfig\n"
        "from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS\n"
    )
    init = f"config = LlamaConfig(hidden_size=8, num_attention_heads=2)\nself.f = {frequencies}"
    member = server.one(imports + layer("return x[..., None] * self.f", init))
    plain = server.one(layer("return x[..., None] * torch.tensor([1, 0.01])"))
    assert member["family"] == plain["family"] != ""
    assert "restored the removed" in member["adaptations"][0]


@pytest.mark.parametrize("name", ["a/bert-tiny", "/large_corpus/bert-tiny"])
def test_a_checkpoints_name_gives_its_width(server, name):
    init = f"self.bert = BertModel.from_pretrained({name!r})\nself.fc = nn.Linear(128, 3)"
    source = layer("return self.fc(self.bert(input_ids)[1])", init, "input_ids", "")
    member = server.one("from transformers import BertModel\n" + source)
    assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]


SLOPE = "x = x.detach().requires_grad_()\nreturn torch.autograd.grad(x.sin().sum(), x)[0]"


@pytest.mark.parametrize(
    "source",
    [
        layer(SLOPE),
        layer(SLOPE.replace(", x)[0]", ", x, create_graph=self.training)[0]")),
        "from torch.autograd import grad\n" + layer(SLOPE.replace("torch.autograd.", "")),
    ],
)
def test_a_forward_that_takes_gradients_gets_them(server, source):
    member = server.one(source)
    assert member["family"] == server.one(layer("return x.cos()"))["family"]
    assert member["adaptations"] == ["turned gradients on, since `forward` takes some"]


@pytest.mark.parametrize(
    ("plain", "adapted"),
    [
        (
            layer(f"return torch.view_as_real(torch.stft({WINDOWED}, return_complex=True))"),
            layer(f"return torch.stft({WINDOWED})"),
        ),
        (
            layer(SLOPE).replace("    def forward", "    @torch.enable_grad()\n    def forward"),
            layer(SLOPE),
        ),
        (layer("return x.cos()"), layer("return x.cos()") + ROUTINES[0]),
    ],
)
def test_a_check_fails_on_code_that_now_needs_the_help(server, tmp_path, plain, adapted):
    commit(tmp_path, {"model.py": plain})
    write(tmp_path, {"model.py": adapted})
    [result] = check(server, "--against", "HEAD").values()
    assert "runs only because Census" in str(result) and "unchecked" in aspects(result)


@pytest.mark.parametrize(
    ("prelude", "package"),
    [
        ("from torch.utils.cpp_extension import load\nops = load(name='_ops', sources=[])", "_ops"),
        (
            "from torch.utils import cpp_extension\nops = cpp_extension.load_inline('_ops', '')",
            "_ops",
        ),
        (
            "class ops:\n    def run(x):\n        raise ImportError(\"'run' requires 'a-kit'\")",
            "a-kit",
        ),
    ],
)
def test_an_extension_that_would_be_built_is_a_missing_dependency(server, prelude, package):
    member = server.one(f"{prelude}\n" + layer("return ops.run(x)"))
    assert member["outcome"] == "OUTCOME_MISSING_DEPENDENCY"
    assert member["failure"]["missing_package"] == package


@pytest.mark.parametrize(
    "source",
    [
        layer(
            "return torch.rfft(x, 1) if hasattr(torch, 'rfft') else torch.fft.fft(x).real * 0 + x"
        ),
        layer(
            "y = x * 1\nif torch.is_grad_enabled():\n    torch.autograd.grad(y.sum(), x)\nreturn y"
        ),
        "from torch.utils.cpp_extension import load\n"
        "try:\n    ops = load('_ops', [])\nexcept RuntimeError:\n    ops = None\n"
        + layer("return ops.run(x) if ops else x"),
    ],
)
def test_code_that_helps_itself_is_left_alone(server, source):
    member = server.one(source)
    assert (member["family"], member["adaptations"]) == (
        server.one(layer("return x"))["family"],
        [],
    )


def test_a_breakpoint_is_named_as_the_cause(server):
    member = server.one(layer("import pdb\npdb.set_trace()\nreturn x"))
    assert "debugger" in member["failure"]["message"]


@pytest.mark.parametrize("routine", ROUTINES)
def test_a_routine_named_like_a_switch_of_modes_is_not_run(server, routine):
    source = layer("return x.sin() if self.training else x.cos()")
    member = server.one(source + routine)
    assert member["family"] == server.one(layer("return x.cos()"))["family"]
    assert "set the mode with torch's" in member["adaptations"][0]


@pytest.mark.parametrize(
    "switches",
    [
        "    def train(self, mode=True):\n        self.wave = torch.sin if mode else torch.cos\n",
        "    def train(self, x=True):\n        self.wave = torch.sin if x else torch.cos\n",
        "    def train(self, x):\n        super().train(x)\n        self.wave = torch.cos\n",
        "    def train(self):\n        self.wave = torch.sin\n"
        "    def eval(self):\n        self.wave = torch.cos\n",
    ],
)
def test_a_switch_of_the_codes_own_is_used(server, switches):
    member = server.one(layer("return self.wave(x)") + switches)
    assert member["family"] == server.one(layer("return x.cos()"))["family"]
    assert member["adaptations"] == []
