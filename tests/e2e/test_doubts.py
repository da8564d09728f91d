"""A call that runs gives way to one that runs more of the code, keeps its batch, or has no NaNs."""

import pytest

from harness import fit_of, layer


def test_a_count_of_one_does_not_dodge_the_loop_that_fails(server):
    source = layer(
        "x = self.first(x)\ny = x.tanh()\nx = x + y\n"
        "for step in self.steps:\n    x = step(torch.matmul(links, x))\nreturn x",
        "self.first = nn.Linear(dim, dim)\n"
        "self.steps = nn.ModuleList(nn.Linear(dim, dim) for _ in [None] * (hops - 1))",
        call="x, links",
        parameters="dim, hops",
    )
    init, call = fit_of(server.one(source))
    assert int(init["hops"]) > 1
    assert call["links"][-1] == call["x"][-2]


def test_a_smoothed_loss_gets_rows_of_scores_and_one_label_for_each(server):
    forward = (
        "hot = torch.zeros_like(scores).scatter_(1, targets.unsqueeze(1), 1)\n"
        "return -((0.9 * hot + 0.1) * scores.log_softmax(1)).mean(0).sum()"
    )
    _, call = fit_of(server.one(layer(forward, call="scores, targets", parameters="")))
    assert call == {"scores": [4, 8], "targets": [4]}


def test_each_field_of_a_recommender_has_one_column(server):
    source = layer(
        "return self.fc(self.table(ids + self.offsets).view(-1, self.fc.in_features))",
        "self.offsets = torch.tensor([0, *field_dims[:-1]]).cumsum(0)\n"
        "self.table = nn.Embedding(sum(field_dims), dim)\n"
        "self.fc = nn.Linear(len(field_dims) * dim, 1)",
        call="ids",
        parameters="field_dims, dim",
    )
    init, call = fit_of(server.one(source))
    assert call["ids"][1:] == [len(eval(init["field_dims"]))]


def test_a_loss_takes_the_logarithm_of_probabilities(server):
    member = server.one(layer("return (x * likely.log()).sum(-1)", call="x, likely", parameters=""))
    _, call = fit_of(member)
    assert call["x"] == [2, 4, 8]
    assert ".sigmoid()" in call["likely"][0]
    assert member["family"]


@pytest.mark.parametrize("body", ["pass", "...", '"""For subclasses."""'])
def test_an_empty_forward_is_not_compared(server, body):
    assert "it computes nothing" in server.one(layer(body))["failure"]["message"]


def test_a_placeholder_shows_which_arrays_it_was_passed(server):
    def family(passed):
        source = layer(f"return self.fn({passed})", "self.fn = fn", call="x, y", parameters="fn")
        return server.one(source)["family"]

    assert family("x, y, y") != family("x, x, y")
    assert family("x, y, None") != family("x, None, y")
    assert family("x, context=y") != family("x, mask=y")
    assert family("x, context=y") == family("x, context=y, attn_mask=None")
    assert family("x, key=y, value=x") == family("x, value=x, key=y") != family("x, key=x, value=y")


def test_a_loss_that_stands_in_for_a_criterion_shows_a_swap(server):
    def member(passed):
        init = "self.criterion = criterion"
        return server.one(layer(f"return self.criterion({passed})", init, "x, y", "criterion"))

    assert fit_of(member("x, y"))[0] == {"criterion": "nn.BCEWithLogitsLoss()"}
    assert member("x, y")["family"] != member("y, x")["family"]


def test_only_the_arrays_that_need_it_become_probabilities(server):
    source = layer("return x.relu() * p.log() * q.log()", call="x, p, q", parameters="")
    _, call = fit_of(server.one(source))
    assert [".sigmoid()" in str(value) for value in call.values()] == [False, True, True]


def test_a_loss_over_a_sequence_keeps_its_positions(server):
    def family(reduced):
        each = "F.cross_entropy(x.view(-1, x.size(-1)), t.view(-1), reduction='none')"
        return server.one(layer(f"return {each}{reduced}", call="x, t", parameters=""))["family"]

    assert family(".mean()") != family(".sum() / x.size(0)")


@pytest.mark.parametrize("whole", ["at", "at.float()"])
def test_an_array_whose_fraction_counts_stays_one_of_floats(server, whole):
    member = server.one(layer(f"return x + ({whole} - at.long())", call="x, at", parameters=""))
    assert member["arguments"]["call"][1]["value"]["array"]["dtype"] == "float32"


@pytest.mark.parametrize("name", ["scale", "upscale_factor"])
def test_an_upsampler_makes_its_input_larger(server, name):
    source = layer(
        "return self.up(x)",
        f"self.up = nn.Sequential(*[nn.Upsample(scale_factor=2)] * ({name} >> 1))",
        parameters=name,
    )
    assert fit_of(server.one(source))[0] == {name: "2"}


def test_what_is_cast_to_integers_is_given_as_integers(server):
    member = server.one(layer("return x * kind.long().sum()", call="x, kind", parameters=""))
    assert member["arguments"]["call"][1]["value"]["array"]["dtype"] == "int64"


def test_two_axes_to_swap_are_different_ones(server):
    source = layer(
        "return x.transpose(self.a, self.b)", "self.a, self.b = dim0, dim1", "x", "dim0, dim1"
    )
    assert fit_of(server.one(source)) == ({"dim0": "1", "dim1": "2"}, {"x": [2, 4, 8]})


def test_a_factor_at_which_it_returns_at_once_gives_way(server):
    forward = "if self.factor == 1:\n    return x\nreturn F.pixel_unshuffle(x, self.factor)"
    init, _ = fit_of(server.one(layer(forward, "self.factor = factor", parameters="factor")))
    assert init == {"factor": "2"}


def test_a_default_list_is_not_replaced_by_a_config(server):
    init = "taps = torch.tensor(taps)\nself.gain = taps.ndim + taps.sum()"
    assert fit_of(server.one(layer("return x * self.gain", init, "x", "taps=[1, 3]")))[0] == {}


def test_an_output_too_large_to_record_is_not_cut_to_one_item_which_would_hide_mixing(server):
    source = layer("return x.flip(0)[:, :1, :1].expand(-1, 1500, 1500) * 2", parameters="")
    assert server.one(source)["outcome"] == "OUTCOME_UNDIGESTED"


def test_a_probability_at_which_it_returns_at_once_stays_below_one(server):
    forward = "if self.p == 0:\n    return x\nreturn x * (x.sigmoid() > self.p)"
    assert fit_of(server.one(layer(forward, "self.p = p", parameters="p")))[0] == {"p": "0.3"}


def test_each_of_many_arrays_can_become_probabilities(server):
    forward = f"return {' + '.join(f'x{n}.log()' for n in range(6))}"
    call = ", ".join(f"x{n}" for n in range(6))
    _, call = fit_of(server.one(layer(forward, call=call, parameters="")))
    assert [".sigmoid()" in str(value) for value in call.values()] == [True] * 6


def test_an_input_that_is_only_cast_to_integers_is_a_batch_of_ids(server):
    source = layer("return F.one_hot(x.long().clamp(0, 3), 4) * 0.5", parameters="")
    assert server.one(source)["arguments"]["call"][0]["value"]["array"]["dtype"] == "int64"
