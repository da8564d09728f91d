"""Arguments that the repository itself shows: its owners, examples, configs and settings files."""

import json

import pytest

from harness import HEADER, code, fit_of, layer, members_of, passed

PLANNED = layer(
    "return self.net(x)",
    "self.net = nn.Sequential(*(nn.Linear(*map(int, step.split('>'))) for step in plan.split()))",
    parameters="plan",
)


def owner_of(construction, call="self.inner(x)", parameters=""):
    source = layer(f"return {call}", f"self.inner = {construction}", parameters=parameters)
    return source.replace("class Layer", "class Model")


def test_a_parent_in_another_file_shows_a_constructors_argument(server):
    parent = "from inner import Layer\n" + owner_of("Layer('>'.join(['6', '9']))")
    member = server.examine({"inner.py": PLANNED, "outer.py": parent})["inner.py"]
    assert fit_of(member) == ({"plan": "'6>9'"}, {"x": [2, 4, 6]})
    assert member["family"]


def test_a_parent_shows_the_arguments_of_the_call(server):
    source = layer("return x * len(order.split('+')[2]) + cuts[1][0]", call="x, order, cuts")
    source += owner_of("Layer(5)", "self.inner(x, '+'.join('abc'), [[1], [7]])")
    _, call = fit_of(server.one(source))
    assert (call["order"], call["cuts"]) == ("'a+b+c'", "[[1], [7]]")


def test_a_factory_shows_what_a_parent_passes_on(server):
    source = PLANNED + owner_of("Layer(plan)", parameters="plan")
    source += "def small():\n    return Model('5>' + '7')\n"
    assert fit_of(server.one(source))[0] == {"plan": "'5>7'"}


def test_a_parents_value_replaces_one_that_was_made_up(server):
    source = layer(
        "return self.fc(x) * self.k", "self.fc, self.k = nn.Linear(dim, dim), k", "x", "dim, k"
    )
    source += owner_of("Layer(512, 1 / 16)")
    assert fit_of(server.one(source)) == ({"dim": "8", "k": "0.0625"}, {"x": [2, 4, 8]})


def test_a_parent_that_fails_leaves_the_layers_own_failure(server):
    source = PLANNED + owner_of("Layer(1 / 0)")
    assert "ZeroDivisionError" not in str(server.one(source)["failure"])
    assert server.one(source)["outcome"] == "OUTCOME_RAISED"


def test_a_parent_is_not_the_layers_code(server):
    a, b = (server.one(PLANNED + owner_of(f"Layer('6>' + '{n}')")) for n in (9, 7))
    assert a["code_sha"] == b["code_sha"] and passed(a) != passed(b)


def test_examples_beside_a_class_are_shrunk(server):
    source = layer(
        "return self.fc(x).unflatten(-1, self.split)",
        "self.fc, self.split = nn.Linear(in_features, 6), [int(n) for n in spec.split('x')]",
        parameters="in_features, spec",
    )
    source += "def get_inputs():\n    return [torch.rand(1 << 20, 16384)]\n"
    source += "def get_init_inputs():\n    return [16384, '2x' + '3']\n"
    init, call = fit_of(server.one(source))
    assert init["spec"] == "'2x3'" and call["x"][1] == int(init["in_features"]) <= 128


def test_a_config_without_an_annotation_is_the_one_in_its_file(server):
    config = code(
        """
        from dataclasses import dataclass

        @dataclass
        class ModelConfig:
            hidden_size: int = 768
            style: str = "tanh"
        """
    )
    source = layer(
        "return self.act(self.fc(x))",
        "self.fc, self.act = nn.Linear(config.hidden_size, 3), getattr(torch, config.style)",
        parameters="config",
    )
    assert fit_of(server.one(config + source))[0] == {"config": "ModelConfig(hidden_size=8)"}


def test_a_settings_file_gives_fields_their_values(server):
    source = layer("return self.f(x)", "self.f = getattr(torch, cfg.net.squash)", parameters="cfg")
    files = {"model.py": source, "train.py": "PATH = 'a.yaml'\n", "a.yaml": "net:\n  squash: erf\n"}
    init, _ = fit_of(server.examine(files)["model.py"])
    assert init == {"cfg": "Config(net=Config(squash='erf'))"}


def test_a_settings_file_may_be_the_whole_config(server):
    source = layer("return x * self.gain", "vars(self).update(cfg.items())", parameters="cfg")
    files = {"model.py": source, "train.py": "PATH = 'a.toml'\n", "a.toml": "gain = 0.25\n"}
    assert fit_of(server.examine(files)["model.py"])[0] == {"cfg": "Config(gain=0.25)"}


def test_a_settings_file_that_the_code_reads_is_part_of_it(server):
    source = "import json\nfrom pathlib import Path\n" + layer("return x * GAIN", parameters="")
    source += "GAIN = json.loads((Path(__file__).parent / 'gain.json').read_text())\n"
    a, b = (server.examine({"model.py": source, "gain.json": n})["model.py"] for n in "23")
    assert a["code_sha"] != b["code_sha"]
    assert a["output"]["values"][0] * 3 == pytest.approx(b["output"]["values"][0] * 2)


def test_a_class_attribute_counts_for_a_block_class(server):
    block = layer("return x.repeat(1, 2, 1, 1)").replace(
        "class Layer(nn.Module):", "class Wide(nn.Module):\n    growth = 2"
    )
    source = layer(
        "return self.conv(self.unit(x))",
        "self.unit, self.conv = self.make(block, dim), nn.Conv2d(dim * block.growth, 1, 1)",
        parameters="block, dim",
    )
    source += "    def make(self, block, dim):\n        return block(dim)\n"
    assert fit_of(server.one(block + source))[0] == {"block": "Wide", "dim": "3"}


def test_a_constructor_gets_an_array_where_it_reads_a_shape(server):
    source = layer(
        "return x @ self.table.T", "self.table = nn.Parameter(rows[: rows.shape[0]])", "x", "rows"
    )
    assert fit_of(server.one(source))[0]["rows"].endswith(".view(64, 8)")


def test_a_subclass_of_a_librarys_module_is_found_without_a_forward(server):
    source = HEADER + "from torchvision.ops import MLP\nclass Two(MLP):\n"
    source += "    def __init__(self, dim):\n        super().__init__(dim, [dim, dim])\n"
    root = server.checkout({"model.py": source})
    report = json.loads(server.client("submit", root, "--all", "--format", "json").stdout)
    [census] = report["censuses"]
    assert [m["outcome"] for m in members_of(census)] == ["OUTCOME_COMPARED"]


def test_a_factory_may_pass_a_librarys_class(server):
    source = HEADER + (
        "from torchvision.models import resnet\n"
        "class Layer(nn.Module):\n"
        "    def __init__(self, kind):\n"
        "        super().__init__()\n"
        "        assert kind.expansion == 1 and kind.__name__.endswith('Block')\n"
        "        self.unit = kind(3, 3)\n"
        "    def forward(self, x):\n        return self.unit(x)\n"
        "def small():\n    return Layer(resnet.BasicBlock)\n"
    )
    assert fit_of(server.one(source))[0]["kind"].endswith(".models.resnet.BasicBlock")


def test_a_config_inside_a_config_is_made_small_too(server):
    configs = (
        "class TextConfig:\n    def __init__(self, hidden_size=65536):\n"
        "        self.hidden_size = hidden_size\n"
        "class ModelConfig:\n    def __init__(self, text_config=None):\n"
        "        self.text_config = text_config or TextConfig()\n"
    )
    init = "self.fc = nn.Linear(config.text_config.hidden_size, 3)"
    source = configs + layer("return self.fc(x)", init, parameters="config: ModelConfig")
    assert fit_of(server.one(source))[0]["config"].endswith("text_config)(hidden_size=8))")


def test_code_finds_the_settings_file_beside_it(server):
    init = "self.gain = json.load(open('conf.json'))['gain'] if os.path.isfile('conf.json') else 0"
    source = "import json, os\n" + layer("return torch.ones_like(x) * self.gain", init)
    files = {"a/model.py": source, "exp/big/model.py": source + "Layer.big = True\n"}
    files |= {"a/conf.json": '{"gain": 2}', "exp/big/conf.json": '{"gain": 3}'}
    gains = {path: m["output"]["values"][0] for path, m in server.examine(files).items()}
    assert gains == {"a/model.py": 2, "exp/big/model.py": 3}


def test_a_parent_corrects_arrays_that_suit_each_other_by_chance(server):
    inner = layer("return x * scale.expand(2, 4, 8)", call="x, scale", parameters="")
    parent = (
        "\nclass Parent(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.inner = Layer()\n\n"
        "    def forward(self, x):\n        return self.inner(x, x[0, 0])\n"
    )
    assert fit_of(server.one(inner + parent))[1] == {"x": [2, 4, 8], "scale": [8]}


def test_a_map_that_a_parent_has_pooled_to_one_cell_gets_its_sides_back(server):
    inner = layer("return self.c(x)", "self.c = nn.Conv2d(*json.loads(sizes))", parameters="sizes")
    parent = (
        "\nclass Parent(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.pool, self.inner = nn.AdaptiveAvgPool2d(1), Layer(str([3, 5, 1]))\n\n"
        "    def forward(self, images):\n        return self.inner(self.pool(images))\n"
    )
    assert fit_of(server.one(f"import json\n{inner}{parent}"))[1]["x"][1:] == [3, 4, 4]


def test_a_record_of_the_repository_is_the_argument_of_its_name(server):
    designs = (
        "from collections import namedtuple\nGenotype = namedtuple('Genotype', 'steps keep')\n"
        "BEST = Genotype(steps=[('tanh', 0), ('sin', 1)], keep=[1])\n"
    )
    source = layer(
        "return sum(getattr(torch, name)(x[index]) for name, index in self.steps)",
        "self.steps = genotype.steps",
        parameters="genotype",
    )
    init, _ = fit_of(server.examine({"designs.py": designs, "model.py": source})["model.py"])
    assert init == {"genotype": "Config(steps=[('tanh', 0), ('sin', 1)], keep=[1])"}


def test_a_call_site_passes_a_literal_through_a_variable(server):
    source = layer("return x * len(self.word)", "self.word = word", parameters="word: str")
    script = "from model import Layer\nCHOSEN = 'lattice'\nfor _ in range(2):\n    Layer(CHOSEN)\n"
    init, _ = fit_of(server.examine({"train.py": script, "model.py": source})["model.py"])
    assert init == {"word": "'lattice'"}


def test_a_block_class_is_followed_into_the_constructors_helpers(server):
    source = HEADER + (
        "class Unit(nn.Linear):\n    expansion = 2\n"
        "class Layer(nn.Module):\n"
        "    def __init__(self, dim, blocks):\n"
        "        super().__init__()\n        self.unit = self.branches(blocks, dim)\n"
        "    def branches(self, block, dim):\n        return self.branch(block, dim)\n"
        "    def branch(self, block, dim):\n        return block(dim, dim * block.expansion)\n"
        "    def forward(self, x):\n        return self.unit(x)\n"
    )
    assert fit_of(server.one(source))[0]["blocks"] == "Unit"


def test_a_variable_that_changes_is_no_literal(server):
    source = layer("return x * self.gain", "self.gain = boost", parameters="boost")
    script = "from model import Layer\nn = 0\nfor _ in range(2):\n    n += 1\n    Layer(n)\n"
    init, _ = fit_of(server.examine({"train.py": script, "model.py": source})["model.py"])
    assert init == {"boost": "0.3"}


def test_a_record_does_not_replace_a_declared_config(server):
    files = {
        "model.py": layer("return x * self.gain", "self.gain = config.gain", parameters="config"),
        "settings.py": "class Config(dict): ...\nusual = Config(gain=768, depth=12)\n",
        "census.toml": '[[implementation]]\nsymbol = "Layer"\ninit.config.python = "Config(gain=5)"\n',
    }
    assert fit_of(server.examine(files)["model.py"])[0] == {"config": "Config(gain=5)"}
