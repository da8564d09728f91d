"""Wrappers, whole models, and calls that take more than arrays."""

import pytest

from harness import HEADER, fit_of, layer, passed

IMAGE = [2, 3, 4, 4]
TOWER = (
    HEADER
    + """
class Tower(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.stem, self.features = nn.Conv2d(dim, dim, 1), dim

    def forward(self, x):
        return self.stem(x)
"""
)
WRAPPER = layer(
    "return self.fc(self.net(x).mean((2, 3)))",
    "self.net, self.fc = net, nn.Linear(net.features, 5)",
    parameters="net",
)


def test_a_part_is_found_by_the_attributes_that_are_read(server):
    decoy = layer("return x").replace("Layer", "Net")
    assert fit_of(server.one(decoy + TOWER + WRAPPER)) == ({"net": "Tower(dim=3)"}, {"x": IMAGE})


def test_a_part_may_be_in_a_file_that_the_wrapper_does_not_import(server):
    files = {"zoo/__init__.py": "", "zoo/tower.py": TOWER, "zoo/wrapper.py": WRAPPER}
    [member] = server.examine(files).values()
    assert fit_of(member)[0] == {"net": "__import__('zoo.tower').tower.Tower(dim=3)"}


def test_a_part_is_not_the_wrappers_code(server):
    a, b = (server.one(tower + WRAPPER) for tower in (TOWER, TOWER.replace("(x)", "(-x)")))
    assert a["code_sha"] == b["code_sha"]


def test_a_part_is_found_by_its_annotation(server):
    source = TOWER + layer("return self.body(x)", "self.body = body", parameters="body: Tower")
    assert fit_of(server.one(source))[0] == {"body": "Tower(dim=3)"}


def test_a_part_has_parts(server):
    outer = layer(
        "return self.model(x) * self.n",
        "self.model, self.n = model, model.fc.in_features",
        parameters="model",
    )
    source = TOWER + WRAPPER.replace("Layer", "Classifier") + outer
    assert fit_of(server.one(source))[0] == {"model": "Classifier(net=Tower(dim=3))"}


def test_a_list_of_parts_is_what_a_caller_passes(server):
    mixer = layer("return q * k.cos(), None", call="q, k").replace("Layer", "Mixer")
    block = layer("return self.mix(x, x)[0] + x", "self.mix = mix", parameters="mix")
    stack = layer(
        "for one in self.all:\n    x = one(x)\nreturn x",
        "self.all = nn.ModuleList(steps)",
        parameters="steps",
    )
    caller = "def make(n):\n    return Layer([Block(Mixer(64)) for _ in range(n)])\n"
    init, _ = fit_of(server.one(mixer + block.replace("Layer", "Block") + stack + caller))
    assert init == {"steps": "[Block(mix=Mixer(dim=8)), Block(mix=Mixer(dim=8))]"}


def test_a_constructor_gets_an_array_if_an_error_asks_for_one(server):
    source = layer("return torch.cat([x, self.rest], -1)", "self.rest = rest", parameters="rest")
    assert passed(server.one(source))["rest"].endswith(".view(2, 4, 8)")


def test_the_arrays_of_a_dict_follow_their_keys(server):
    source = layer(
        "x, (a, b) = graph['x'], graph['edge_index']\nreturn x[a] - 2 * x[b]", call="graph"
    )
    assert passed(server.one(source), "call")["graph"][1:] == ([4, 8], [2, 4])


def test_a_class_is_passed_where_the_constructor_calls_it(server):
    source = TOWER + layer("return self.a(x)", "self.a = block(dim)", parameters="block, dim")
    source += "def small():\n    return Layer(Tower, 64)\n"
    assert fit_of(server.one(source))[0] == {"block": "Tower", "dim": "3"}


def test_a_class_is_passed_where_a_helper_calls_it_though_annotated_as_an_instance(server):
    stages = "def stages(blocks, dim):\n    for make in blocks:\n        yield make(dim)\n"
    init = "self.a = nn.Sequential(*stages((block,) * 2, dim))"
    source = TOWER + stages + layer("return self.a(x)", init, parameters="block: Tower, dim")
    assert fit_of(server.one(source))[0] == {"block": "Tower", "dim": "3"}


def test_a_part_that_a_factory_copies_is_an_instance(server):
    init = (
        "make = lambda: __import__('copy').deepcopy(body)\nself.a = nn.Sequential(make(), make())"
    )
    source = TOWER + layer("return self.a(x)", init, parameters="body: Tower")
    assert fit_of(server.one(source))[0] == {"body": "Tower(dim=3)"}


def test_a_real_model_is_fitted_in_miniature(server):
    source = layer(
        "return self.stages(x)",
        "widths = [in_chans, *dims]\n"
        "self.stages = nn.Sequential(*(nn.Conv2d(a, b, 3, 2, 1) for a, b in zip(widths, dims)))",
        parameters="in_chans=3, dims=(512, 1024, 2048)",
    )
    assert fit_of(server.one(source)) == (
        {"in_chans": "16", "dims": "(16, 32, 32)"},
        {"x": [2, 16, 32, 32]},
    )


def test_lists_get_one_length_together(server):
    source = layer(
        "return x * sum(depths := self.depths)",
        "assert len(depths) == len(dims) == len(kernels) == len(strides) == 3\nself.depths = depths",
        parameters="depths, dims, kernels, strides",
    )
    assert fit_of(server.one(source))[0]["depths"] == "[2, 2, 2]"


def test_a_keyword_that_is_passed_on_is_given(server):
    source = layer(
        "return self.conv(x)", "self.conv = nn.Conv2d(dim, dim, **kw)", parameters="dim, **kw"
    )
    assert fit_of(server.one(source))[0] == {"dim": "3", "kernel_size": "3"}


def test_a_container_is_not_left_empty(server):
    source = (
        HEADER
        + "class Layer(nn.Sequential):\n    def __init__(self, *layers):\n        super().__init__(*layers)\n"
    )
    assert fit_of(server.one(source))[0] == {"*": "[nn.Tanh(), nn.Softplus()]"}


def test_a_dict_of_feature_maps(server):
    source = layer(
        "return self.conv(maps['low']).sum() + maps['high'].sum()",
        "self.conv = nn.Conv2d(dim, dim, 1)",
        call="maps",
    )
    packing, *maps = passed(server.one(source), "call")["maps"]
    assert "'low'" in packing and maps == [IMAGE, [2, 3, 2, 2]]


@pytest.mark.parametrize(
    ("scores", "labels", "shape"),
    [("x", "target", [2, 8]), ("x.flatten(0, 1)", "target.flatten()", [2, 4])],
)
def test_labels_are_integers(server, scores, labels, shape):
    member = server.one(layer(f"return F.cross_entropy({scores}, {labels})", call="x, target"))
    assert fit_of(member)[1] == {"x": [2, 4, 8], "target": shape}


def test_an_integer_is_no_rate(server):
    source = layer("return x.reshape(len(x), -1, p)", call="x, p: int")
    assert fit_of(server.one(source))[1]["p"] == "2"


def test_a_table_in_its_file_fills_a_config_that_is_read_by_key(server):
    table = "\nSMALL = {'stages': [4, 6], 'separable': False}\n"
    source = layer(
        "return self.net(x)",
        "a, b = cfg['stages']\nassert cfg['separable'] is False and a < b\n"
        "self.net = nn.Sequential(nn.Linear(dim, a), nn.Linear(a, b))",
        parameters="cfg, dim",
    )
    assert "separable=False" in fit_of(server.one(source + table))[0]["cfg"]


def test_an_object_that_holds_a_batch_is_made_from_what_is_read_of_it(server):
    body = "return maps[0].sum() * images.tensors.shape[-1] * len(images.image_sizes)"
    _, call = fit_of(server.one(layer(body, call="images, maps: list[torch.Tensor]")))
    assert [type(call[name]) for name in ("images", "maps")] == [tuple, tuple]


def test_a_list_gets_the_length_that_the_code_demands(server):
    init = "if len(window_size) != 3:\n    raise ValueError\nself.window = window_size.copy()"
    source = layer("return x * sum(self.window)", init, parameters="window_size: list[int]")
    assert fit_of(server.one(source))[0] == {"window_size": "[2, 2, 2]"}


def test_a_module_that_is_taken_apart_has_children(server):
    source = layer(
        "return {self.names[name]: part(x) for name, part in self.parts.items()}",
        "self.names, self.parts = names, nn.ModuleDict(model.named_children())",
        parameters="model: nn.Module, names: dict[str, str]",
    )
    assert fit_of(server.one(source))[0]["model"].startswith("nn.Sequential")


def test_what_a_guessed_layer_lacks_is_no_argument_of_the_constructor(server):
    base = layer(
        "return self.norm(self.conv(x)) + x",
        "self.conv, self.norm = nn.Conv2d(planes, 4 * planes, 1), norm_layer(4 * planes)\n"
        "self.conv = nn.Conv2d(inplanes, 4 * planes, 1)",
        parameters="inplanes, planes, norm_layer",
    ).replace("Layer", "Base")
    derived = "class Layer(Base):\n    def __init__(self, *args, **kwargs):\n"
    derived += "        super().__init__(*args, **kwargs)\n"
    assert fit_of(server.one(base + derived))[0].keys() == {"inplanes", "planes", "norm_layer"}


def test_a_count_whose_default_is_a_placeholder_gets_a_value(server):
    init = "assert num_experts\nself.experts = nn.Linear(dim, num_experts)"
    source = layer("return self.experts(x)", init, parameters="dim, num_experts=0")
    assert fit_of(server.one(source))[0] == {"dim": "8", "num_experts": "2"}


def test_a_record_gains_what_a_layer_further_on_reads(server):
    source = layer("return area(images) * len(images.image_sizes) * x", call="x, images")
    source += "AREA = [lambda given: given.tensors.mean()]\narea = AREA[0]\n"
    assert "tensors=" in fit_of(server.one(source))[1]["images"][0]


def test_the_items_of_a_dict_of_integers_are_no_flags(server):
    source = layer(
        "return x * self.top['training' if self.training else 'testing']",
        "self.top, self.most = top, max(top['training'], top['testing'])",
        parameters="top: dict[str, int]",
    )
    assert "False" not in fit_of(server.one(source))[0]["top"]


def test_a_further_list_can_be_appended_to(server):
    call = "x: torch.Tensor, levels: list[torch.Tensor]"
    fit_of(server.one(layer("levels.append(x + levels[-1])\nreturn levels", call=call)))


def test_a_miniature_of_a_decoder_starts_from_a_small_image(server):
    init = (
        "self.large = nn.Linear(spare, spare)\n"
        "self.up, self.conv = nn.Upsample(scale_factor=64), nn.Conv2d(dim, 1, 1)"
    )
    source = layer(
        "return self.conv(self.up(x))[..., ::64, ::64]", init, parameters="dim, spare=4096"
    )
    assert fit_of(server.one(source))[1]["x"][2:] == [4, 4]


def test_a_filter_that_is_expanded_over_the_channels_has_a_family(server):
    init = (
        "self.conv = nn.Conv2d(dim, dim, 2, groups=dim, bias=False)\n"
        "self.conv.weight.data = torch.eye(2).expand(dim, 1, 2, 2)"
    )
    member = server.one(layer("return self.conv(x)", init))
    assert member["family"], member["no_family_reason"]
