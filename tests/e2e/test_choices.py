"""An argument that chooses among layers gets one of the choices that the code lists."""

import json

import pytest

from harness import census, fit_of, layer, members_of, write

KINDS = "import enum\nclass Kind(enum.Enum):\n    PLAIN = 'plain'\n    GATED = 'gated'\n"
MAKERS = "def small(width):\n    return nn.Linear(width, width)\n"
CHOICES = {
    "a match": (
        "match kind:\n  case 'plain' | 'old':\n    self.fc = nn.Linear(dim, dim)",
        "kind",
        "'plain'",
    ),
    "a match of an enum": (
        "match kind:\n  case Kind.GATED:\n    self.fc = nn.GLU()",
        "kind",
        "Kind.GATED",
    ),
    "an annotated enum": (
        "self.fc = nn.Linear(dim, dim) if kind is Kind.PLAIN else None",
        "kind: Kind",
        "Kind.PLAIN",
    ),
    "the file's globals": ("self.fc = globals()[kind](dim)", "kind", "'small'"),
}


@pytest.mark.parametrize(("init", "parameter", "chosen"), CHOICES.values(), ids=CHOICES)
def test_a_choice_is_found_in(server, init, parameter, chosen):
    source = KINDS + MAKERS + layer("return self.fc(x)", init, parameters=f"dim, {parameter}")
    assert fit_of(server.one(source))[0]["kind"] == chosen


def test_a_block_class_is_one_that_the_base_class_of_a_library_names(server):
    source = (
        "from torchvision.models import ResNet\nclass Layer(ResNet):\n"
        "    def __init__(self, block, layers):\n        super().__init__(block, layers, 3)\n"
        "        self.widest = 512 * block.expansion\n"
    )
    assert fit_of(server.one(source))[0]["block"].endswith("resnet.BasicBlock")


def test_a_block_class_may_be_annotated_with_its_module(tmp_path):
    block = layer("return self.fc(x)", "self.fc = nn.Linear(dim, dim)").replace("Layer", "Dense")
    init = "self.net = block(dim)\nself.scale = block.gain"
    parameters = "dim, block: type[blocks.Dense]"
    files = {
        "blocks.py": block + "    gain = 3\n",
        "net.py": "import blocks\n"
        + layer("return self.scale * self.net(x)", init, "x", parameters),
    }
    done = census("run", write(tmp_path, files), "--name=Layer", "--format=json")
    [member] = members_of(json.loads(done.stdout))
    assert fit_of(member)[0]["block"].endswith("Dense")


def test_a_list_of_gpus_is_empty_where_the_code_checks_that_they_exist(server):
    init = "if len(gpu_ids) > 0:\n    assert torch.cuda.is_available()\nself.fc = nn.Linear(dim, 2)"
    source = layer("return self.fc(x)", init, parameters="dim, gpu_ids")
    assert fit_of(server.one(source))[0]["gpu_ids"] == "[]"
