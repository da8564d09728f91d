"""Code that needs a checkpoint, an old rule of torch's, or another entry than `forward`."""

import pytest

from harness import HEADER, layer, write
from project import aspects, check, commit

PERCEPTUAL = "from torchvision import models\n" + layer(
    "return (self.net(x) - self.net(y)).abs().mean()",
    "self.net = models.vgg16(weights='IMAGENET1K_V1').features[:4]",
    call="x, y",
    parameters="",
)


def loading(statement):
    return layer("return self.fc(x)", f"self.fc = nn.Linear(dim, 3)\n{statement}")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (PERCEPTUAL, "vgg16-397923af.pth"),
        (loading("self.load_state_dict(torch.load('ckpt/a.pt')['model'])"), "ckpt/a.pt"),
        (
            loading(
                "saved = torch.hub.load_state_dict_from_url('https://example.invalid/b.pth')\n"
                "self.fc.load_state_dict({k[3:]: v for k, v in saved.items()})"
            ),
            "b.pth",
        ),
    ],
)
def test_a_pretrained_network_is_built_without_its_checkpoint(server, source, name):
    member = server.one(source)
    assert member["family"], member["failure"]
    [adaptation] = member["adaptations"]
    assert adaptation.startswith("made up the pretrained weights") and f"{name}`" in adaptation


def encoder(loader, name):
    return f"from transformers import AutoTokenizer, {loader}\n" + layer(
        "return self.fc(self.net(input_ids)[0])",
        f"self.net = {loader}.from_pretrained({name!r})\nself.fc = nn.Linear(768, 3)\n"
        f"self.tokenizer = AutoTokenizer.from_pretrained({name!r})",
        call="input_ids",
        parameters="",
    )


def test_a_model_from_the_hub_differs_with_its_name(server):
    def cluster(loader, name):
        member = server.one(encoder(loader, name))
        assert f"made up a config for `{name}`" in member["adaptations"][0]
        assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]
        return member["cluster_id"]

    base = cluster("BertModel", "bert-base-uncased")
    assert (
        cluster("AutoModel", "bert-base-uncased") == base != cluster("AutoModel", "bert-base-cased")
    )


def test_a_segmentation_model_is_built_without_its_encoders_checkpoint(server):
    init = "self.net = smp.Unet('resnet18', encoder_weights='imagenet', classes=2)"
    source = "import segmentation_models_pytorch as smp\n" + layer("return self.net(x)", init)
    member = server.one(source)
    assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]
    assert "made up the pretrained weights of" in member["adaptations"][0]


def test_a_model_from_the_hub_may_hold_two_and_keep_a_processor(server):
    init = """
        self.net = transformers.CLIPModel.from_pretrained("lab/clip").text_model
        self.processor = transformers.CLIPProcessor.from_pretrained("lab/clip")
        """
    source = layer("return self.net(input_ids)[0]", init, call="input_ids", parameters="")
    assert server.one("import transformers\n" + source)["outcome"] == "OUTCOME_COMPARED"


def test_a_model_from_the_hub_has_its_depth_and_its_options(server):
    init = (
        "self.net = transformers.BertModel.from_pretrained('b', add_pooling_layer=False, "
        "cache_dir='c', output_hidden_states=True)\nassert self.net.pooler is None"
    )
    source = layer("return self.net(ids).hidden_states[12]", init, call="ids", parameters="")
    assert server.one("import transformers\n" + source)["outcome"] == "OUTCOME_COMPARED"


def test_a_model_from_the_hub_whose_name_says_nothing_is_not_guessed(server):
    member = server.one(encoder("AutoModel", "ours/v2"))
    assert "names no type of model" in member["failure"]["message"]


def test_nothing_stands_in_for_a_file_of_data(server):
    member = server.one(layer("return x + self.mean", "self.mean = torch.load('mean.pt')"))
    assert member["failure"]["exception"] == "FileNotFoundError"


@pytest.mark.parametrize(
    "statement",
    [
        "self.load_state_dict(torch.load('%s.pt'))",
        "self.load_state_dict(torch.hub.load_state_dict_from_url('https://x.invalid/%s/m.pth'))",
        "saved = torch.load('m.pt')\ndel saved['head']\nself.load_state_dict(saved.get('%s', saved))",
        "a, b = torch.load('%s.pt'), torch.load('m.pt')\nself.load_state_dict(dict(a), strict=False)",
    ],
)
def test_another_checkpoint_is_a_change(server, tmp_path, statement):
    commit(tmp_path, {"model.py": loading(statement % "a")})
    write(tmp_path, {"model.py": loading(statement % "b")})
    [result] = check(server, "--against", "HEAD").values()
    assert aspects(result) == {"initialisation"}


@pytest.mark.parametrize(
    ("old", "new"), [("def forward", "def foward"), (".bool()", ".byte()"), ("'fc_1'", "'fc.1'")]
)
def test_new_code_that_runs_only_when_adapted_fails_the_check(server, tmp_path, old, new):
    forward = "return torch.tanh(next(self.children())(x)).masked_fill((x > 0).bool(), 0)"
    source = layer(forward, "self.add_module('fc_1', nn.Linear(dim, dim))")
    adapted = source.replace(old, new)
    commit(tmp_path, {"model.py": source})
    write(tmp_path, {"model.py": adapted})
    [result] = check(server, "--against", "HEAD").values()
    assert "runs only because Census" in str(result) and "unchecked" in aspects(result)
    commit(tmp_path, {})
    write(tmp_path, {"model.py": adapted.replace("x > 0", "0 < x")})
    [result] = check(server, "--against", "HEAD", status=0).values()
    assert not aspects(result)


def test_bytes_still_mask(server):
    member = server.one(layer("return x.masked_fill((x > 0).byte(), 0)"))
    assert member["adaptations"] == ["restored the removed masks of `torch.uint8`"]
    assert member["family"] == server.one(layer("return x.masked_fill(x > 0, 0)"))["family"]


def test_a_layers_name_may_have_a_dot(server):
    source = layer("return next(self.children())(x)", "self.add_module('fc.1', nn.Linear(dim, 3))")
    member = server.one(source)
    assert member["family"] and "replaced the dots" in member["adaptations"][0]


def test_a_subclass_of_a_pretrained_model_runs_though_its_base_reads_its_file(server):
    source = layer("return self.fc(x)", "self.fc = nn.Linear(dim, 3)")
    source = source.replace("(nn.Module)", "(PreTrainedModel)").replace("__()", "__(BertConfig())")
    assert server.one("from transformers import BertConfig, PreTrainedModel\n" + source)["family"]


def test_a_module_without_a_forward_is_called_by_its_outermost_method(server):
    source = HEADER + (
        "class Layer(nn.Module):\n"
        "    def step(self, x):\n        return torch.tanh(x)\n"
        "    def encode(self, x):\n        return self.step(x) + x\n"
    )
    member = server.one(source)
    assert member["adaptations"] == ["called `encode`, since there is no `forward`"]
    assert member["family"] == server.one(layer("return torch.tanh(x) + x"))["family"]


def test_a_base_class_that_computes_nothing_is_not_compared(server):
    source = HEADER + (
        "class Layer(nn.Module):\n"
        "    def init_weights(self, gain):\n        return torch.ones(3) * gain\n"
        "    def publish(self, name):\n        return self.describe(name)\n"
        "    def describe(self, name):\n        return str(name)\n"
    )
    assert server.one(source)["failure"]["exception"] == "NotImplementedError"


def test_a_convolution_may_call_its_base_without_a_padding_mode(server):
    source = HEADER + (
        "class Layer(nn.modules.conv._ConvNd):\n"
        "    def __init__(self, channels):\n"
        "        one, none = (1, 1), (0, 0)\n"
        "        super().__init__(channels, channels, one, one, none, one, False, none, 1, True)\n"
        "    def forward(self, x):\n        return F.conv2d(x, self.weight, self.bias)\n"
    )
    member = server.one(source)
    assert member["family"] and "`padding_mode`" in member["adaptations"][0]


def test_a_copy_of_torchs_code_does_not_take_our_modes_for_an_override(server):
    forward = "x = x.cuda()\nif has_torch_function((x,)):\n    raise ValueError\nreturn x.tanh()"
    assert server.one("from torch.overrides import has_torch_function\n" + layer(forward))["family"]


def test_a_download_may_be_asked_for_beside_the_source(server):
    init = (
        "self.fc, home = nn.Linear(dim, dim), os.path.join(os.path.dirname(__file__), 'weights')\n"
        "self.fc.load_state_dict(model_zoo.load_url('https://example.org/fc.pth', home))"
    )
    member = server.one(
        "import os\nfrom torch.utils import model_zoo\n" + layer("return self.fc(x)", init)
    )
    assert member["family"] and "example.org/fc.pth" in member["adaptations"][0]


def test_the_hub_builds_a_model_of_torchvisions_without_a_download(server):
    def member(options):
        load = f"torch.hub.load('pytorch/vision:v0.10.0', 'squeezenet1_1', {options})"
        return server.one(layer("return self.stem(x)", f"self.stem = {load}.features[:2]"))

    pretrained = member("pretrained=True, verbose=False")
    assert pretrained["outcome"] == "OUTCOME_COMPARED"
    assert any("installed torchvision" in note for note in pretrained["adaptations"])
    assert pretrained["output"]["digest"] != member("pretrained=False")["output"]["digest"]
