"""The fit reads what the code says that it needs: in its checks, its comments and its annotations."""

import pytest

from harness import HEADER, fit_of, layer

KINDS = """
if kind == 'first':
    self.inner = nn.Linear(dim, dim)
elif kind == 'second':
    self.inner = nn.Tanh()
else:
    raise ValueError(kind)
"""


def helper(body):
    lines = "".join(f"    {line}\n" for line in body.strip().splitlines())
    return f"def make(kind, dim):\n{lines.replace('self.inner =', 'return')}\n\n"


def test_the_items_of_a_list_get_the_strings_that_a_helper_takes(server):
    source = layer(
        "return self.stack(x)",
        "self.stack = nn.Sequential(*[make(block, dim) for block in blocks])",
        parameters="dim, blocks",
    )
    init, _ = fit_of(server.one(helper(KINDS) + source))
    assert init["blocks"] == "['first', 'second']"


def test_a_default_that_its_own_table_lacks_gives_way_to_a_key(server):
    source = layer(
        "return self.inner(x)",
        "table = {'soft': nn.Softplus, 'hard': nn.ReLU}\nself.inner = table[how]()",
        parameters="how='gone'",
    )
    assert fit_of(server.one(source))[0] == {"how": "'soft'"}


@pytest.mark.parametrize(
    ("check", "shape"),
    [
        ("assert other.shape == (x.shape[1], 13)", [4, 13]),
        ("assert other.size(-1) == 11 + x.size(0)", [2, 4, 13]),
        ("n = other.shape[2]\nif n != self.needed:\n    raise ValueError", [2, 4, 1300]),
    ],
)
def test_an_array_gets_the_shape_that_a_silent_check_compares_it_with(server, check, shape):
    source = layer(f"{check}\nreturn x * other.sum()", "self.needed = 1300", call="x, other")
    assert fit_of(server.one(source))[1]["other"] == shape


def test_a_list_gets_the_length_that_is_asserted(server):
    source = layer("assert len(maps) == self.n\nreturn torch.cat(maps)", "self.n = 7", call="maps")
    assert len(fit_of(server.one(source))[1]["maps"]) == 7


def test_a_dict_gets_a_key_that_the_code_computes(server):
    source = layer("return sum(maps['stage%d' % i] for i in (1, 2))", call="maps")
    [packing, *arrays] = fit_of(server.one(source))[1]["maps"]
    assert "'stage1'" in packing
    assert "'stage2'" in packing
    assert len(arrays) == 2


@pytest.mark.parametrize(
    "statement",
    [
        '"""\n:param points: (B, N, 3)\n:param centre: (B, 3)\n:param weights: (B, N, N)\n"""',
        '"""Args:\n  points (Tensor): shape [batch, n, 3]\n  centre (Tensor): [batch, 3]\n"""',
        "# points: [B, N, 3]\n# centre: [B, 3]",
    ],
)
def test_arrays_of_their_own_sizes_take_the_shapes_that_are_stated(server, statement):
    forward = f"{statement}\nreturn (points - centre[:, None]).norm(dim=-1)"
    _, call = fit_of(server.one(layer(forward, call="points, centre", parameters="")))
    assert call == {"points": [2, 4, 3], "centre": [2, 3]}


def test_a_comment_takes_no_class_out_of_its_standard_bucket(server):
    source = layer("# x: (B, C)\nreturn self.fc(x)", "self.fc = nn.Linear(dim, dim)")
    assert fit_of(server.one(source))[1] == {"x": [2, 4, 8]}


def test_an_annotation_asks_for_numpy(server):
    source = layer(
        "return self.table[torch.from_numpy(node_ids[: len(node_ids)])]",
        "self.table = nn.Parameter(torch.randn(9, dim))",
        call="node_ids: np.ndarray",
    )
    packing, _ = fit_of(server.one(f"import numpy as np\n{source}"))[1]["node_ids"]
    assert ".numpy(" in packing


def test_a_size_is_no_array(server):
    source = layer("return torch.ones(shape).cumsum(1) * x", call="x, shape: torch.Size")
    assert fit_of(server.one(source))[1]["shape"] == "torch.Size((2, 4, 8))"


@pytest.mark.parametrize(
    ("parameter", "size", "wrapped"),
    [
        ("base: nn.Linear", "base.in_features", "nn.Linear(8, 16)"),
        ("base", "base.in_features * base.weight.dim() // 2", "nn.Linear(8, 16)"),
        ("base", "base.weight.shape[1] + 0 * base.groups", "nn.Conv2d("),
    ],
)
def test_a_wrapper_of_one_of_torchs_layers_gets_one(server, parameter, size, wrapped):
    source = layer(
        "return self.base(x) * self.gain.sum()",
        f"self.base, self.gain = base, nn.Parameter(torch.ones({size}))",
        parameters=parameter,
    )
    assert fit_of(server.one(source))[0]["base"].startswith(wrapped)


def test_a_part_has_what_a_base_class_reads(server):
    source = f"""{HEADER}
class Mixer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.reach, self.fc = 3, nn.Linear(dim, dim)

    def forward(self, x):
        return self.fc(x)

class Wrapper(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn
        self.reach = self.fn.reach

class Layer(Wrapper):
    def __init__(self, fn):
        super().__init__(fn)

    def forward(self, x):
        return self.fn(x) / self.reach
"""
    assert fit_of(server.one(source))[0] == {"fn": "Mixer(dim=8)"}


def test_a_number_that_chooses_among_branches_is_one_of_them(server):
    body = "if kind == 5:\n    return nn.Tanh()\nif kind == 6:\n    return nn.ReLU()\n"
    chain = helper(body.replace("\nif", "\nelif") + "else:\n    raise ValueError")
    source = layer("return self.inner(x)", "self.inner = make(dim + 0, 0)")
    assert fit_of(server.one(chain + source))[0] == {"dim": "5"}


def test_a_subclass_of_a_librarys_model_gets_that_models_config(server):
    source = (
        "from transformers import BertModel\n\nclass Layer(BertModel):\n"
        "    def __init__(self, config):\n        super().__init__(config)\n\n"
        "    def forward(self, input_ids):\n        return super().forward(input_ids)[0].mean(1)\n"
    )
    assert ".BertConfig(hidden_size=8" in fit_of(server.one(source))[0]["config"]


@pytest.mark.parametrize(
    ("parameter", "init", "forward"),
    [
        ("vectors", "self.e = nn.Embedding.from_pretrained(torch.tensor(vectors))", "self.e(x)"),
        ("kernel", "self.kernel = kernel.to('cpu')", "torch.matmul(x, self.kernel)"),
        ("adj", "self.register_buffer('a', torch.FloatTensor(adj))", "self.a @ x"),
        ("powers", "self.p, self.d = powers, powers[0].device", "self.p[1] @ x"),
        ("tied", "self.fc = nn.Linear(8, 64, False)\nself.fc.weight = tied", "self.fc(x)"),
    ],
)
def test_what_a_constructor_uses_as_an_array_is_one(server, parameter, init, forward):
    member = server.one(layer(f"return {forward}", init, parameters=parameter))
    assert "torch.arange(" in fit_of(member)[0][parameter]


def test_a_size_that_goes_to_a_legacy_constructor_is_no_config(server):
    init = "self.w = nn.Parameter(torch.FloatTensor(vertices).fill_(2))"
    member = server.one(layer("return x * self.w", init, parameters="vertices"))
    assert fit_of(member)[0] == {"vertices": "8"}


def test_a_field_that_is_read_far_away_becomes_a_section(server):
    source = layer(
        "return x * self.gain",
        "held = [params][0]\nself.name, self.gain = params['name'], held['head']['gain']",
        parameters="params",
    )
    assert "head=Config(gain=" in fit_of(server.one(source))[0]["params"]


def test_the_items_of_a_batch_are_what_their_names_say(server):
    source = layer(
        "token_ids, text_lengths = batch\n"
        "packed = nn.utils.rnn.pack_padded_sequence(self.e(token_ids), text_lengths, True)\n"
        "return packed.data",
        "self.e = nn.Embedding(9, dim)",
        call="batch",
    )
    assert fit_of(server.one(source))[1]["batch"] == ([2, 4], "torch.full((2,), 4)")


def test_a_flag_that_leads_to_a_refusal_is_turned_over_once_the_shapes_are_mended(server):
    source = layer(
        "y = self.a(x).sum() + self.b(other).sum()\nif self.use_both:\n    return y\nassert False",
        "self.a, self.b, self.use_both = nn.Linear(37, 2), nn.Linear(41, 2), use_both",
        call="x, other",
        parameters="use_both=False",
    )
    assert fit_of(server.one(source))[0] == {"use_both": "True"}


@pytest.mark.parametrize(
    "line", ['"""x: a month, in [01, 12]"""', "x, (h, w) = x, (1, 2)", "x = x[0]\nn, d = x.shape"]
)
def test_a_range_or_a_later_line_states_no_shape(server, line):
    source = layer(f"# y: (B, T, C)\n{line}\nreturn x + y", call="x, y", parameters="")
    assert fit_of(server.one(source))[1] == {"x": [2, 4, 8], "y": [2, 4, 8]}


def test_an_adjacency_matrix_of_the_call_is_an_array(server):
    source = layer("return torch.where(adj > 0, h, 0)", call="h, adj", parameters="")
    assert fit_of(server.one(source))[1]["adj"] == [2, 4, 8]


def test_a_dict_that_is_passed_on_gains_the_arguments_that_are_missed(server):
    source = layer("return self.fc(x)", "self.fc = nn.Linear(**fc_kwargs)", parameters="fc_kwargs")
    assert fit_of(server.one(source))[0] == {"fc_kwargs": "Config(in_features=8, out_features=8)"}


def test_the_width_of_a_linear_layer_is_no_index_whatever_its_name(server):
    source = layer("return self.fc(x)", "self.fc = nn.Linear(ind, 3)", parameters="ind")
    assert fit_of(server.one(source))[0] == {"ind": "8"}


@pytest.mark.parametrize(
    "lookup", ["eval('join_' + how)", "globals()['join_' + how]", "getattr(ways, 'join_' + how)"]
)
def test_a_string_names_a_function_that_there_is(server, lookup):
    ways = "def join_sum(a, b):\n    return a + b\n\n\n"
    source = layer("return self.join(x, x.tanh())", f"self.join = {lookup}", parameters="how")
    files = {"ways.py": ways, "model.py": f"import ways\n{ways}{source}"}
    assert fit_of(server.examine(files)["model.py"])[0] == {"how": "'sum'"}


def test_a_call_gets_what_it_looks_up_in_its_keywords(server):
    source = layer("return x * extras['gate'].sigmoid()", call="x, **extras")
    assert fit_of(server.one(source))[1] == {"x": [2, 4, 8], "gate": [2, 4, 8]}


def test_a_call_gets_the_keywords_that_it_passes_on(server):
    inner = "class Mix(nn.Module):\n    def forward(self, x, key):\n        return x * key\n"
    source = layer("return self.mix(x, **more)", "self.mix = Mix()", call="x, **more")
    assert fit_of(server.one(HEADER + inner + source))[1] == {"x": [2, 4, 8], "key": [2, 4, 8]}


def test_what_is_compared_with_strings_is_no_array(server):
    source = layer("if way == 'up':\n    return x.cumsum(1)\nraise ValueError", call="x, way")
    assert fit_of(server.one(source))[1]["way"] == "'up'"


def test_a_batch_is_as_large_as_its_groups(server):
    source = layer("assert x.size(0) % self.group == 0\nreturn x.tanh()", "self.group = 7")
    assert fit_of(server.one(source))[1]["x"][0] == 7


def test_an_image_may_be_one_row_high(server):
    source = layer(
        "b, c, h, w = x.shape\nassert h == self.size[0] and w == self.size[1]\nreturn self.conv(x)",
        "self.size, self.conv = (1, 20), nn.Conv2d(3, 2, (1, 5))",
        parameters="",
    )
    assert fit_of(server.one(source))[1] == {"x": [2, 3, 1, 20]}


def test_a_section_is_found_under_a_name_that_another_setting_holds(server):
    source = layer(
        "return x * self.gain",
        "assert args.kind == 'soft'\nself.gain = args.ways[args.kind]['gain']",
        parameters="args",
    )
    assert "ways=Config(soft=Config(gain=" in fit_of(server.one(source))[0]["args"]


def test_a_depth_is_one_that_the_table_of_designs_has(server):
    init = (
        "designs = {18: 2, 34: 3}\nif depth not in designs:\n    raise KeyError('unknown')\n"
        "self.gain = designs[depth]"
    )
    assert fit_of(server.one(layer("return x * self.gain", init, parameters="depth")))[0] == {
        "depth": "18"
    }


def test_a_list_is_as_long_as_the_index_that_is_read(server):
    source = layer("return torch.cat([maps[9], maps[-1]])", call="maps: list", parameters="")
    assert len(fit_of(server.one(source))[1]["maps"]) == 10


def test_each_section_gets_a_layer_that_takes_the_keywords_it_is_made_with(server):
    init = "\n".join(
        f"self.{name} = cfg.{name}.make(3, 3, kernel_size=3, padding=1)" for name in "abcdef"
    )
    source = layer("return self.a(self.b(self.c(self.d(self.e(self.f(x))))))", init, "x", "cfg")
    assert fit_of(server.one(source))[0]["cfg"].count("make=nn.Conv2d") == 6


@pytest.mark.parametrize("levels", [(0, 1), (32, 16)])
def test_the_levels_that_get_a_layer_include_one_that_there_is(server, levels):
    init = f"self.steps = nn.Sequential(*(nn.Tanh() for level in {levels} if level in attended))"
    source = layer("return self.steps(x)", init, parameters="attended")
    assert set(eval(fit_of(server.one(source))[0]["attended"])) & set(levels)


def test_a_mode_is_one_that_the_librarys_error_lists(server):
    forward = "return F.interpolate(x, scale_factor=2, mode=self.mode, align_corners=False)"
    source = layer(forward, "self.mode = mode", parameters="mode")
    assert fit_of(server.one(source))[0] == {"mode": "'linear'"}
    faulty = layer(forward, "self.mode = mode", parameters="mode='nearest'")
    assert server.one(faulty)["outcome"] == "OUTCOME_RAISED"


def test_a_keyword_that_a_helper_looks_up_is_passed(server):
    source = layer("return scaled(x, more)", call="x, **more")
    source += "\n\ndef scaled(x, extra):\n    return x * extra['gain']\n"
    assert "gain" in fit_of(server.one(source))[1]


@pytest.mark.parametrize(
    "kept",
    [
        "self.mean = torch.tensor(mean).view(1, 3, 1, 1)",
        "import numpy\nself.mean = torch.tensor(numpy.reshape(mean, [1, 3, 1, 1]))",
    ],
)
def test_a_table_has_the_shape_that_the_constructor_gives_it(server, kept):
    init, call = fit_of(server.one(layer("return x - self.mean", kept, parameters="mean")))
    assert "arange" in init["mean"]
    assert call["x"] == [2, 3, 4, 4]


def test_several_lists_each_get_an_item_for_every_stage(server):
    stages = "nn.Conv2d(widths[i], widths[i + 1], 1, strides[i]) for i in range(5)"
    source = layer(
        "return self.stages(x)", f"self.stages = nn.Sequential(*[{stages}])", "x", "widths, strides"
    )
    init, _ = fit_of(server.one(source))
    assert [len(eval(init[name])) for name in ("widths", "strides")] == [6, 6]


def test_each_layer_gets_a_kernel_of_two_sides(server):
    init = (
        "convs = (nn.Conv2d(dim, dim, k, padding=(k[0] // 2, k[1] // 2)) for k in kernel_sizes)\n"
        "self.stack = nn.Sequential(*convs)"
    )
    source = layer("return self.stack(x)", init, parameters="dim, kernel_sizes")
    assert eval(fit_of(server.one(source))[0]["kernel_sizes"]) == [(3, 3), (3, 3)]


def test_what_the_call_indexes_with_strings_holds_arrays_whatever_its_name(server):
    source = layer("return x * ws['gain'].tanh()", call="ws, x", parameters="")
    assert "'gain': arrays[0]" in fit_of(server.one(source))[1]["ws"][0]


def test_the_width_and_the_heads_are_the_least_that_a_constructor_asserts(server):
    init = "assert dim % 128 == 0 and dim // num_heads == 32\nself.inner = nn.Linear(dim, dim)"
    source = layer("return self.inner(x)", init, parameters="dim, num_heads")
    assert fit_of(server.one(source))[0] == {"dim": "128", "num_heads": "4"}


def test_a_default_of_no_channels_is_overridden(server):
    init = "self.inner = nn.Conv2d(in_channels, out_channels, 1)"
    source = layer("return self.inner(x)", init, parameters="in_channels=0, out_channels=0")
    assert fit_of(server.one(source))[0] == {"in_channels": "3", "out_channels": "3"}


def test_a_scale_factor_may_have_to_shrink(server):
    init = "self.taps = torch.arange(round(1 / scale_factor - 1) * 4 - 1).softmax(0, torch.float32)"
    source = layer("return x * self.taps[0]", init, parameters="scale_factor")
    assert fit_of(server.one(source))[0] == {"scale_factor": "0.5"}


def test_a_default_from_a_missing_package_is_left_alone(server):
    source = "import absent\n" + layer("return x.tanh()", parameters="mode=absent.FAST")
    assert fit_of(server.one(source))[0] == {}
