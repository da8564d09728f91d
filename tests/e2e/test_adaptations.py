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
    assert member["adaptations"] == [
        f"made up the pretrained weights of `{name}`, which was not loaded"
    ]


def encoder(loader, name):
    return f"from transformers import AutoTokenizer, {loader}\n" + layer(
        "return self.fc(self.net(input_ids)[0])",
        f"self.net = {loader}.from_pretrained({name!r})\nself.fc = nn.Linear(768, 3)\n"
        f"self.tokenizer = AutoTokenizer.from_pretrained({name!r})",
        call="input_ids",
        parameters="",
    )


def test_a_model_from_the_hub_is_small_and_differs_with_its_name(server):
    base = server.one(encoder("BertModel", "bert-base-uncased"))
    assert base["family"], base["failure"]
    assert "made up a small config for `bert-base-uncased`" in base["adaptations"][0]
    assert server.one(encoder("AutoModel", "bert-base-uncased"))["family"] == base["family"]
    assert server.one(encoder("AutoModel", "bert-base-cased"))["family"] not in ("", base["family"])


def test_a_model_from_the_hub_whose_name_says_nothing_is_not_guessed(server):
    member = server.one(encoder("AutoModel", "ours/v2"))
    assert "names no type of model" in member["failure"]["message"]


def test_nothing_stands_in_for_a_file_of_data(server):
    member = server.one(layer("return x + self.mean", "self.mean = torch.load('mean.pt')"))
    assert member["failure"]["exception"] == "FileNotFoundError"


def test_another_checkpoint_is_a_change(server, tmp_path):
    commit(tmp_path, {"model.py": loading("self.load_state_dict(torch.load('a.pt'))")})
    write(tmp_path, {"model.py": loading("self.load_state_dict(torch.load('b.pt'))")})
    [result] = check(server, "--against", "HEAD").values()
    assert aspects(result) == {"initialisation"}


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
