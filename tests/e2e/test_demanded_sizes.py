"""The fit gives a call the sizes and kinds that its code demands, and no larger ones."""

import pytest

from harness import HEADER, fit_of, layer


@pytest.fixture
def call_of(server):
    def call(forward, init="", call="x", parameters=""):
        return fit_of(server.one(layer(forward, init, call, parameters)))[1]

    return call


def test_both_states_of_an_lstm_get_the_shape_that_it_names(call_of):
    init = "self.rnn = nn.LSTM(7, 5, num_layers=3, batch_first=True)"
    call = call_of("return self.rnn(x, (hidden, cell))[0]", init, "x, hidden, cell")
    assert call["hidden"] == call["cell"] == [3, call["x"][0], 5]


def test_an_image_too_large_for_two_is_given_alone(call_of):
    forward = "assert x.shape[2] == 512 and x.shape[3] == 512\nreturn self.conv(x)"
    assert call_of(forward, "self.conv = nn.Conv2d(3, 2, 8, 8)")["x"] == [1, 3, 512, 512]


def test_an_image_is_no_larger_than_it_has_to_be(call_of):
    forward = """
        if int(x.shape[2] / 64) < 1:
            raise ValueError("it has 256 channels")
        return self.conv(x)
        """
    assert call_of(forward, "self.conv = nn.Conv2d(3, 2, 8, 8)")["x"] == [2, 3, 64, 64]


def test_a_flattened_volume_is_a_cube(call_of):
    init = "self.conv, self.fc = nn.Conv3d(1, 5, 2, 2), nn.Linear(5 * 7**3, 2)"
    assert call_of("return self.fc(self.conv(x).flatten(1))", init)["x"][1:] == [1, 14, 14, 14]


def test_a_layers_output_and_a_skip_connection_add_up_to_the_next_ones_input(server):
    init = """
        self.up = nn.ConvTranspose2d(in_channels, out_channels, 2, 2)
        self.conv = nn.Conv2d(in_channels, out_channels, 1)
        """
    forward = "return self.conv(torch.cat([self.up(x), skip], 1))"
    _, call = fit_of(server.one(layer(forward, init, "x, skip", "in_channels, out_channels")))
    assert call["skip"][2] == 2 * call["x"][2]


def test_a_mask_is_shared_along_an_axis_that_the_code_halves(call_of):
    init = "self.a, self.b = nn.Conv1d(768, 80, 1), nn.Conv2d(2, 2, 3, 2, 1)"
    forward = """
        y, x_mask = torch.stack([x, self.a(mean)], 1), x_mask.unsqueeze(1)
        return self.b(y * x_mask) * x_mask[:, :, :, ::2]
        """
    assert call_of(forward, init, "x, x_mask, mean")["x_mask"][:2] == [2, 1]


def test_a_list_that_is_counted_from_its_end_grows_in_front(call_of):
    forward = """
        y = torch.cat([F.interpolate(feats[-1], scale_factor=2), feats[-2]], 1)
        y = torch.cat([F.interpolate(y, scale_factor=2), feats[-3]], 1)
        return self.conv(torch.cat([F.interpolate(y, scale_factor=2), feats[-4]], 1))
        """
    call = call_of(forward, "self.conv = nn.LazyConv2d(2, 1)", "feats")
    assert [shape[-1] // call["feats"][-1][-1] for shape in call["feats"]] == [8, 4, 2, 1]


def test_optional_lengths_that_are_needed_come_together(call_of):
    forward = """
        assert not (x_lengths or y_lengths) or (x_lengths and y_lengths)
        return sum(x[i, :a, :b].sum() for i, (a, b) in enumerate(zip(x_lengths, y_lengths)))
        """
    call = call_of(forward, call="x, x_lengths=None, y_lengths=None")
    assert call["x_lengths"] == call["y_lengths"] == "[4, 4]"


def test_a_batch_of_frames_holds_whole_clips(call_of):
    forward = "y = self.conv(x)\nreturn y.view(len(y) // 7, 7, *y.shape[1:]).diff(dim=1)"
    assert call_of(forward, "self.conv = nn.Conv2d(37, 5, 9)")["x"][:2] == [14, 37]


def test_a_call_is_mended_also_where_only_a_flag_lets_the_constructor_run(server):
    init = """
        if warm_start:
            open("start.txt")
        self.conv, self.fc = nn.Conv2d(5, 6, 3, 2), nn.Linear(6 * 11 * 11, 2)
        """
    source = layer("return self.fc(self.conv(x).flatten(1))", init, parameters="warm_start=True")
    assert fit_of(server.one(source))[1]["x"][1] == 5


def test_a_map_has_as_many_cells_as_a_table_has_rows(call_of):
    init = "self.conv, self.places = nn.Conv2d(3, 5, 8, 4), torch.linspace(-1, 1, 34 * 34)"
    sides = call_of("return torch.matmul(self.conv(x).flatten(2), self.places)", init)["x"][2:]
    assert [(side - 8) // 4 + 1 for side in sides] == [34, 34]


def test_a_view_that_names_no_size_fails_with_its_own_error(server):
    source = layer("return self.conv(x).transpose(1, 3).view(-1)", "self.conv = nn.Conv2d(3, 5, 1)")
    assert "view size is not compatible" in server.one(source)["failure"]["message"]


def test_a_pyramid_with_a_computed_index_gets_all_its_levels(call_of):
    forward = """
        y = feats[-1]
        for i in range(4, 0, -1):
            y = self.conv(torch.cat([F.interpolate(y, scale_factor=2), feats[i - 1]], 1))
        return y
        """
    feats = call_of(forward, "self.conv = nn.Conv2d(2 * dim, dim, 1)", "feats", "dim")["feats"]
    assert [shape[-1] // feats[-1][-1] for shape in feats] == [16, 8, 4, 2, 1]


def test_the_size_that_a_map_is_resized_to_is_no_array(call_of):
    forward = "return torch.zeros(1, 1, *shape) + F.interpolate(self.conv(x), size=shape)"
    call = call_of(forward, "self.conv = nn.Conv2d(37, 5, 11, 7)", "x, shape")
    assert call["shape"].startswith("(")


def test_what_is_compared_with_the_padding_token_is_ids(server):
    init = "self.table, self.padding_idx = nn.Embedding(512, dim), padding_idx"
    forward = "return self.table(x.ne(self.padding_idx).cumsum(1))"
    assert server.one(layer(forward, init, parameters="dim, padding_idx"))["family"]


def test_steps_that_are_multiplied_with_frequencies_are_a_vector(call_of):
    forward = """
        rates = torch.exp(-torch.arange(self.dim // 2) / (self.dim // 2 - 1))
        angles = 1000 * x.unsqueeze(1) * rates.unsqueeze(0)
        return torch.cat((angles.sin(), angles.cos()), dim=-1)
        """
    assert call_of(forward, "self.dim = dim", parameters="dim")["x"] == [8]


def test_an_array_with_the_name_of_a_size_is_an_input(call_of):
    init = "self.norms = nn.ModuleList([nn.LayerNorm(dim), nn.LayerNorm(dim)])"
    forward = "return self.norms[0](x).sum() + self.norms[1](c).square().sum()"
    assert call_of(forward, init, "x, c", "dim")["c"] == [2, 4, 8]


def test_a_loss_gets_a_weight_for_each_class(server):
    init = "self.loss = nn.CrossEntropyLoss(torch.tensor(list(weight)).float())"
    source = layer("return self.loss(x, target.long())", init, "x, target", "weight")
    assert fit_of(server.one(source))[1]["target"][0] > 1


def test_a_constructor_gets_the_keywords_that_it_looks_up(server):
    init = "self.fc = nn.Linear(*(kwargs[name] for name in ('in_dim', 'out_dim')))"
    assert server.one(layer("return self.fc(x)", init, parameters="**kwargs"))["family"]


def test_a_block_class_may_make_layers_that_take_keywords(server):
    source = layer(
        "return self.mixer(x, cache=None)", "self.mixer = mixer_cls(dim)", "x", "dim, mixer_cls"
    )
    assert server.one(source)["family"]


def test_args_that_are_a_list_of_widths_make_layers(server):
    source = HEADER + (
        "class Layer(nn.Sequential):\n    def __init__(self, args):\n"
        "        super().__init__(*(nn.Linear(args[i], args[i + 1]) for i in range(len(args) - 1)))\n"
    )
    assert fit_of(server.one(source))[0]["args"] == "[8, 16, 8]"


def test_code_that_runs_only_on_a_single_value_is_not_compared(server):
    init = "self.fc, self.h, self.d = nn.Linear(d_model, d_model), num_heads, d_model // num_heads"
    forward = """
        n = q.size(0)
        q, k, v = (self.fc(a).view(n, -1, self.h, self.d).transpose(1, 2) for a in (q, k, v))
        return (torch.matmul(q, k.transpose(-2, -1)) / math.exp(k)).softmax(-1) @ v
        """
    member = server.one(layer(forward, init, "q, k, v, mask=None", "d_model, num_heads=8"))
    assert member["outcome"] == "OUTCOME_RAISED"


def test_blocks_that_are_counted_from_the_end_have_widths_of_their_own(server):
    init = "self.fc = nn.Linear(blocks[-3][-1], blocks[-2][0])"
    assert server.one(layer("return self.fc(x)", init, parameters="blocks"))["family"]


def test_the_error_is_the_codes_own_once_a_miniature_reaches_it(server):
    init = (
        "self.convs = nn.Sequential(*(nn.Conv2d(hidden_nc, hidden_nc, 3) for _ in range(n_layers)))"
    )
    source = layer(
        "y = self.convs(x1)\nreturn missing(y, x2)", init, "x1, x2", "hidden_nc=512, n_layers=9"
    )
    assert server.one(source)["failure"]["exception"] == "NameError"


def test_a_run_that_skips_a_loop_and_returns_zeros_is_not_compared(server):
    forward = """
        batch, steps = x.shape[:2]
        last = steps - 1
        outputs = torch.zeros(batch, steps)
        for step in range(last):
            outputs[:, step] = x.missing()
        return outputs
        """
    assert server.one(layer(forward))["outcome"] == "OUTCOME_RAISED"
