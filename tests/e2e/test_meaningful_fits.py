"""Arguments that merely raise nothing give way to those that the author could have meant."""

import pytest

from harness import HEADER, fit_of, layer

STAGES = "total = x.sum()\nfor stage in self.stages:\n    x = stage(x)\n    total += x.sum()\nreturn total"


def test_a_run_that_skips_its_main_loop_is_not_compared(server):
    source = layer(STAGES, "self.stages = nn.ModuleList()")
    member = server.one(source)
    assert member["outcome"] == "OUTCOME_RAISED"
    assert "skip its loop on line" in member["failure"]["message"]


def test_declared_arguments_may_skip_it(server):
    config = '[[implementation]]\nsymbol = "Layer"\ninit.dim = 8\n'
    files = {"model.py": layer(STAGES, "self.stages = nn.ModuleList()"), "census.toml": config}
    assert server.examine(files)["model.py"]["outcome"] == "OUTCOME_COMPARED"


def test_a_bottleneck_does_not_get_one_channel(server):
    source = layer(
        "return self.norm(self.up(self.down(x))) + x",
        "self.down = nn.Conv2d(inplanes, planes, 1)\n"
        "self.up, self.norm = nn.Conv2d(planes, 4 * planes, 1), nn.GroupNorm(groups, 4 * planes)",
        parameters="inplanes, planes, groups, reduction",
    )
    init, _ = fit_of(server.one(source))
    assert int(init["inplanes"]) == 4 * int(init["planes"])


def test_a_norm_over_channels_does_not_get_one_weight(server):
    source = layer(
        "return self.gain[:, None, None] * x", "self.gain = nn.Parameter(torch.ones(dim))"
    )
    assert fit_of(server.one(source)) == ({"dim": "3"}, {"x": [2, 3, 4, 4]})


def test_queries_and_keys_get_the_same_rank(server):
    source = layer("return (q @ k.transpose(2, 3)).softmax(-1) @ v", call="q, k, v", parameters="")
    assert {len(shape) for shape in fit_of(server.one(source))[1].values()} == {4}


def test_labels_that_are_matched_with_each_other_are_integers(server):
    forward = "return (x @ x.T * (targets[:, None] == targets[None])).sum()"
    member = server.one(layer(forward, call="x, targets", parameters=""))
    assert member["arguments"]["call"][1]["value"]["array"]["dtype"] == "int64"


@pytest.mark.parametrize(
    ("name", "init", "value"),
    [
        ("num_kp", "self.kept = num_kp", "8"),
        ("how: str", "self.pad = nn.Conv1d(1, 1, 1, padding_mode=how)", "'zeros'"),
        ("label: str", "self.label = label", "'text'"),
    ],
)
def test_a_value_that_is_made_up_is_of_the_right_kind(server, name, init, value):
    member = server.one(layer("return x", init, parameters=name))
    assert list(fit_of(member)[0].values()) == [value]


def test_what_goes_into_torch_is_an_array_whatever_its_name(server):
    source = layer("return torch.cat([x, d_map], 1) * torch.sum(alpha)", call="x, d_map, alpha")
    assert list(fit_of(server.one(source))[1].values()) == [[2, 4, 8]] * 3


def test_a_config_class_keeps_the_defaults_that_run(server):
    config = "class Settings:\n    def __init__(self, span=4096):\n        self.span = span\n"
    source = layer("return x", "self.span = config.span", parameters="config: Settings")
    assert fit_of(server.one(config + source))[0] == {"config": "Settings()"}


def test_rotary_tables_get_their_batch_though_another_reading_of_the_axes_runs_without(server):
    forward = (
        "cos, sin = position_embeddings\n"
        "q = x.view(*x.shape[:-1], self.heads, -1).transpose(1, 2)\n"
        "return q * cos.unsqueeze(1) + q.flip(-1) * sin.unsqueeze(1)"
    )
    source = layer(forward, "self.heads = heads", "x, position_embeddings", "dim, heads")
    assert fit_of(server.one(source))[1]["position_embeddings"] == ([2, 4, 4], [2, 4, 4])


def test_a_field_of_offsets_is_not_broadcast_over_its_two_axes(server):
    source = layer(
        "return F.grid_sample(src, (self.grid + flow).permute(0, 2, 3, 1), align_corners=True)",
        "self.register_buffer('grid', torch.rand(1, 2, *size))",
        call="src, flow",
        parameters="size",
    )
    assert fit_of(server.one(source))[1]["flow"] == [2, 2, 4, 4]


def test_a_mask_of_elements_has_their_shape(server):
    source = layer("return ((x - y) ** 2 * mask).sum()", call="x, y, mask", parameters="")
    assert fit_of(server.one(source))[1]["mask"] == [2, 4, 8]


def test_an_image_with_one_column_keeps_its_rows(server):
    source = layer(
        "n, c, t, _ = x.shape\nreturn self.conv(x).reshape(n, c, t, 1).cumsum(2)",
        "self.conv = nn.Conv2d(dim, dim, 1)",
    )
    *_, rows, columns = fit_of(server.one(source))[1]["x"]
    assert rows > 1 == columns


@pytest.mark.parametrize("call", ["is_weights, x", "cur_head, x"])
def test_what_is_computed_with_is_an_array_whatever_its_name(server, call):
    name = call.split(",")[0]
    member = server.one(layer(f"return {name} * x", call=call, parameters=""))
    assert fit_of(member)[1][name] == [2, 4, 8]


def test_a_codebook_has_more_than_one_code(server):
    source = layer(
        "return self.codes(torch.cdist(z, self.codes.weight[None]).argmin(-1))",
        "self.codes = nn.Embedding(n_e, dim)\nself.codes.weight.data.uniform_(-1.0 / n_e, 1.0 / n_e)",
        call="z",
        parameters="n_e, dim",
    )
    assert fit_of(server.one(source))[0]["n_e"] == "64"


def test_a_pair_is_not_the_two_items_of_a_batch(server):
    source = layer(
        "h, c = state\nreturn self.rnn(x, (h, c))[0]",
        "self.rnn = nn.LSTM(dim, dim, batch_first=True)",
        call="x, state",
    )
    assert fit_of(server.one(source))[1]["state"] == ([1, 2, 8], [1, 2, 8])


def test_an_input_that_is_optional_is_given_all_the_same(server):
    source = layer("return self.b if x is None else x + self.b", "self.b = torch.ones(1)", "x=None")
    assert fit_of(server.one(source))[1] == {"x": [2, 4, 8]}


def test_a_mask_that_is_added_to_scores_is_of_floats(server):
    source = layer("return (x @ x.mT + attention_mask).softmax(-1)", call="x, attention_mask")
    assert server.one(source)["arguments"]["call"][1]["value"]["array"]["dtype"] == "float32"


def test_no_item_of_a_batch_is_paired_with_another(server):
    source = layer("return points - centre[:, None]", call="points, centre", parameters="")
    assert fit_of(server.one(source))[1] == {"points": [2, 4, 8], "centre": [2, 8]}


def test_a_norm_is_no_convolution(server):
    source = layer("return self.c(x) + x", "self.c = conv(dim, dim, 3)", parameters="conv, dim")
    assert "nn.Conv2d" in fit_of(server.one(source))[0]["conv"]


def test_a_transposition_has_two_axes(server):
    source = layer("return x.transpose(*self.shape)", "self.shape = shape", parameters="shape")
    assert fit_of(server.one(source))[0] == {"shape": "(1, 2)"}


def test_a_graph_spans_the_axis_that_einsum_says(server):
    source = layer("return torch.einsum('ncwl,vw->ncvl', x, A)", call="x, A", parameters="")
    _, call = fit_of(server.one(source))
    assert call["A"][1] == call["x"][2] > 1 < call["A"][0]


def test_a_layer_as_wide_as_the_checked_batch_keeps_its_standard_shapes(server):
    source = layer("return self.fc(x + y)", "self.fc = nn.Linear(dim, 5)", call="x, y")
    assert fit_of(server.one(source))[1] == {"x": [2, 4, 8], "y": [2, 4, 8]}


def test_rows_of_features_are_no_sequence_of_one(server):
    source = layer(
        "assert len(x) == 2\nreturn self.fc(x).view(len(x), 2, 3)",
        "self.fc = nn.Linear(37, 6)",
        parameters="",
    )
    assert fit_of(server.one(source))[1] == {"x": [2, 37]}


def test_a_real_vocabulary_does_not_make_the_output_too_large_to_record(server):
    source = layer(
        "return self.head(self.table(input_ids))",
        "self.table, self.head = nn.Embedding(vocab_size, dim), nn.Linear(dim, vocab_size)",
        call="input_ids",
        parameters="dim, vocab_size=150_000",
    )
    assert int(fit_of(server.one(source))[0]["vocab_size"]) <= 1024


DESIGNS = """
if self.design.startswith('cifar'):
    x = x.tanh()
    x = x + 1
elif self.design.endswith('net'):
    x = x.sin()
return x
"""


def test_a_string_begins_as_the_code_tests_it(server):
    source = layer(DESIGNS, "self.design = design", parameters="design")
    assert fit_of(server.one(source))[0] == {"design": "'cifar'"}


@pytest.mark.parametrize("test", ["'deep' in kind", "kind.lower() == 'deep'"])
def test_a_string_is_one_that_the_code_looks_for(server, test):
    source = layer(
        "return self.act(x)", f"self.act = nn.Tanh() if {test} else nn.ReLU()", "x", "kind"
    )
    assert fit_of(server.one(source))[0] == {"kind": "'deep'"}


@pytest.mark.parametrize("name", ["design", "kind"])
def test_a_guess_that_takes_no_branch_is_not_compared(server, name):
    forward = DESIGNS.replace("x.tanh()", "x.gone()").replace("x.sin()", "x.gone()")
    forward = forward.replace(".startswith(", " == (").replace(".endswith(", " == (")
    member = server.one(layer(forward, f"self.design = {name}", parameters=name))
    assert member["outcome"] == "OUTCOME_RAISED"


def test_a_default_that_takes_no_branch_is_compared(server):
    forward = DESIGNS.replace("('cifar')", "('cifar') and x.dim() == 3")
    member = server.one(layer(forward, "self.design = design", parameters="design='plain'"))
    assert (member["outcome"], fit_of(member)[0]) == ("OUTCOME_COMPARED", {})


def test_a_callers_kernel_of_one_does_not_hide_the_padding(server):
    init = "self.conv = nn.Conv2d(dim, dim, kernel_size, padding=kernel_size // 2)"
    source = layer("return self.conv(x)", init, parameters="dim, kernel_size")
    source += "\n\ndef pointwise():\n    return Layer(16, 1)\n"
    assert fit_of(server.one(source))[0]["kernel_size"] == "3"


def test_the_norm_of_an_image_is_over_its_channels(server):
    init = "self.conv, self.norm = nn.Conv2d(dim, 4, 1), norm_layer(4)"
    source = layer("return self.norm(self.conv(x))", init, parameters="dim, norm_layer")
    assert fit_of(server.one(source))[0]["norm_layer"] == "nn.BatchNorm2d"


@pytest.mark.parametrize(
    "masks",
    [
        "masks = []\nfor i in range(scores.shape[1]):\n    masks.append(target == i)",
        "masks = [target.squeeze(1) == i for i in range(scores.shape[1])]",
    ],
)
def test_labels_that_are_compared_with_each_class_are_integers(server, masks):
    forward = f"{masks}\nreturn (scores * torch.stack(masks, 1)).sum()"
    member = server.one(layer(forward, call="scores, target", parameters=""))
    assert member["bucket"].endswith("int64[2,8]")
    assert member["family"]


def test_a_table_of_positions_is_as_large_as_the_image(server):
    init = "self.table = nn.Parameter(torch.randn(side_dim**2 + 1, dim))\nself.conv = nn.Conv2d(dim, dim, 1)"
    forward = (
        "x = self.conv(x).flatten(2).mT\nreturn torch.cat([x.mean(1, True), x], 1) + self.table"
    )
    init, call = fit_of(server.one(layer(forward, init, parameters="side_dim, dim")))
    assert (init["side_dim"], call["x"]) == ("4", [2, 3, 4, 4])


def test_a_layer_that_is_named_expand_gets_an_array(server):
    init = "self.expand = nn.Linear(dim, 2 * dim) if dim else nn.Identity()"
    assert fit_of(server.one(layer("return self.expand(x)", init)))[1] == {"x": [2, 4, 8]}


def test_an_input_stays_an_array_whatever_a_caller_names_it(server):
    source = layer("return (x * x_mask).tanh()", call="x, x_mask", parameters="")
    source += "\n\ndef run(h_w, mask):\n    inner = Layer()\n    return inner(h_w, mask)\n"
    assert fit_of(server.one(source))[1]["x"] == [2, 4, 8]


def test_a_choice_whose_every_branch_lacks_a_package_says_so(server):
    init = (
        "self.inner = nn.Identity()\nif encoder == 'near':\n    self.inner = absent.Near()\n"
        "elif encoder == 'far':\n    self.inner = absent.Far()"
    )
    source = "import absent\n" + layer("return self.inner(x) * 2", init, parameters="encoder")
    assert server.one(source)["outcome"] == "OUTCOME_MISSING_DEPENDENCY"


def test_a_part_is_no_class_that_returns_its_input(server):
    blocks = (
        "class Block(nn.Module):\n    rank = 1\n    def forward(self, x):\n        return x\n"
        "class SineBlock(Block):\n    rank = 2\n    def forward(self, x):\n        return x.sin()\n"
    )
    source = layer("return self.block(x) * self.block.rank", "self.block = block", "x", "block")
    assert fit_of(server.one(HEADER + blocks + source))[0] == {"block": "SineBlock()"}


def test_the_weights_of_a_made_up_backbone_are_replaced(server):
    def family(forward):
        return server.one(layer(forward, "self.trunk = trunk", parameters="trunk"))["family"]

    one = family("return self.trunk.late(self.trunk.early(x).sin())")
    assert "" != one != family("return self.trunk.late(self.trunk.early(x)).sin()")
