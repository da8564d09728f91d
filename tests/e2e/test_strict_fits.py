"""A call that runs gives way to one whose arrays really suit each other, and lie in their range."""

import pytest

from harness import census, fit_of, layer, write
from project import aspects, check, commit

DICE = "p = x.sigmoid()\nreturn 1 - 2 * (p * t).sum() / (p.sum() + t.sum())"


@pytest.fixture
def call_of(server):
    def call(forward, init="", call="x", parameters=""):
        return fit_of(server.one(layer(forward, init, call, parameters)))[1]

    return call


@pytest.mark.parametrize(
    "forward",
    [
        DICE,
        "return F.binary_cross_entropy_with_logits(x, t)",
        "return (x.relu() * (1 - t)).mean()",
        "return (x.square() * t.eq(1)).mean()",
    ],
)
def test_a_binary_target_lies_between_zero_and_one(call_of, forward):
    call = call_of(forward, call="x, t")
    assert call["x"] == [2, 4, 8]
    assert ".clamp(0, 1)" in call["t"][0]


@pytest.mark.parametrize("forward", ["return (x - t).abs().mean()", "return x.sigmoid() * t"])
def test_a_regression_target_and_a_gated_value_keep_their_sign(call_of, forward):
    assert call_of(forward, call="x, t") == {"x": [2, 4, 8], "t": [2, 4, 8]}


@pytest.mark.parametrize(
    "forward",
    [
        "return (1 - x).relu().mean() + (1 + gain).relu().mean()",
        "return (x.log_softmax(-1) * gain).mean()",
        "return ((x - gain).abs() * (gain != 0)).mean()",
    ],
)
def test_a_score_or_a_reward_is_no_target(call_of, forward):
    assert call_of(forward, call="x, gain") == {"x": [2, 4, 8], "gain": [2, 4, 8]}


def test_a_table_of_positions_leaves_the_input_its_batch(call_of):
    forward = "return x + self.table(torch.stack(list(position_ids)).view(-1)[: x.size(1)])"
    call = call_of(forward, "self.table = nn.Embedding(9, dim)", "x, position_ids", "dim")
    assert call["x"] == [2, 4, 8]


def test_a_target_has_both_hard_and_soft_values(server):
    def family(weight):
        forward = f"return (x.sigmoid() * t + x * {weight}).mean()"
        return server.one(layer(forward, call="x, t", parameters=""))["family"]

    assert len({family(weight) for weight in ("0", "t.eq(1)", "t.eq(0)", "t", "t * t")}) == 5


def test_a_focal_loss_shows_both_its_hits_and_the_labels_that_it_ignores(server):
    def family(hits, ignored):
        forward = f"return (-x.log() * t.eq(1) * {hits} + x * t.lt(0) * {ignored} + x * t).mean()"
        return server.one(layer(forward, call="x, t", parameters=""))["family"]

    assert len({family(1, 1), family(2, 1), family(1, 2)} - {""}) == 3


def test_a_loss_that_takes_probabilities_is_not_the_one_that_makes_them(server):
    def member(forward):
        source = layer(forward, call="x, t", parameters="").replace("Layer", "DiceLoss")
        return server.one(source, name="DiceLoss")

    takes = member(DICE.replace("x.sigmoid()", "x"))
    assert ".sigmoid()" in fit_of(takes)[1]["x"][0]
    assert takes["bucket"] != member(DICE)["bucket"]


def test_a_target_keeps_the_values_that_the_code_singles_out(call_of):
    forward = "return F.binary_cross_entropy_with_logits(x, t, reduction='none')[t >= 0].mean()"
    assert call_of(forward, call="x, t") == {"x": [2, 4, 8], "t": [2, 4, 8]}


def test_a_check_looks_inside_a_range_and_outside_it(server, tmp_path):
    area = layer("return (boxes[:, 2:] - boxes[:, :2]).relu().prod(1)", call="boxes", parameters="")
    hard = layer("return (x.square() * t.eq(1)).mean()", call="x, t", parameters="")
    commit(tmp_path, {"area.py": area, "hard.py": hard})
    write(
        tmp_path, {"area.py": area.replace(".relu()", ""), "hard.py": hard.replace("square", "abs")}
    )
    results = check(server, "--against=HEAD", status=1).values()
    assert ["output" in aspects(result) for result in results] == [True, True]


@pytest.mark.parametrize(
    ("name", "change", "verdict", "status"),
    [
        ("p", "", "the same", 0),
        ("p", ".abs()", "different", 1),
        ("probs", ".abs()", "different", 1),
    ],
)
def test_a_diff_is_not_confined_to_a_range(server, tmp_path, name, change, verdict, status):
    first = layer("return probs.cumsum(-1)", call="probs", parameters="")
    second = layer(f"return {name}{change}.cumsum(-1)", call=name, parameters="")
    write(tmp_path, {"a.py": first, "b.py": second})
    sides = (f"{tmp_path}/{file}:Layer" for file in ("a.py", "b.py"))
    assert f"Verdict: {verdict}" in server.client("diff", *sides, status=status).stdout


def test_a_description_leaves_out_the_step_into_a_range(server):
    member = server.one(layer("return probs.sin()", call="probs", parameters=""))
    assert ".sigmoid" in member["bucket"]
    assert "sine" in member["description"] and "sigmoid" not in member["description"]


def test_boxes_have_four_coordinates_and_an_area(server):
    area = "(boxes[..., 2:4] - boxes[..., :2]).sqrt().prod(-1)"
    member = server.one(layer(f"return {area}", call="boxes", parameters=""))
    assert member["output"]["shape"] == [2]
    assert all(value > 0 for value in member["output"]["values"])


def test_time_steps_have_one_axis(call_of):
    init = "self.rates = nn.Parameter(torch.randn(dim))"
    forward = "return (x[:, None] * self.rates[None, :]).sin()"
    assert len(call_of(forward, init, parameters="dim")["x"]) == 1


def test_a_context_that_the_code_lines_up_has_no_positions(call_of):
    forward = "return (self.fc(x) * context.unsqueeze(1)).sum(-1)"
    call = call_of(forward, "self.fc = nn.Linear(dim, dim)", "x, context", "dim")
    assert call == {"x": [2, 4, 8], "context": [2, 8]}


def test_a_pooling_function_gets_a_batch_of_images(call_of):
    assert call_of("return F.avg_pool2d(x.abs() ** 3, x.shape[-2:])") == {"x": [2, 3, 4, 4]}


def test_a_view_does_not_cut_one_image_into_several(call_of):
    init = "self.conv = nn.Conv2d(1, 2, 5)\nself.fc = nn.Linear(2 * 24 * 24, 3)"
    call = call_of("return self.fc(self.conv(x.view(-1, 1, 28, 28)).flatten(1))", init)
    assert call["x"][1:] in ([1, 28, 28], [784])


def test_a_map_that_is_viewed_as_positions_gets_their_number(call_of):
    forward = "return self.conv(x).view(-1, 4, 18 * 18).softmax(-1)"
    assert call_of(forward, "self.conv = nn.Conv2d(3, 4, 2, 2)") == {"x": [2, 3, 36, 36]}


def test_an_adjacency_matrix_is_square_and_its_degrees_have_a_root(server):
    forward = (
        "h = self.fc(x)\nreturn torch.where(adj > 0.5, h @ h.T, 0) @ h * adj.sum(-1, True).sqrt()"
    )
    member = server.one(layer(forward, "self.fc = nn.Linear(dim, dim)", "x, adj"))
    assert fit_of(member)[1]["adj"][1] == [4, 4]
    assert member["family"]


def test_ids_that_are_looked_up_by_column_have_two_axes(call_of):
    init = "self.tables = nn.ModuleList(nn.Embedding(9, dim) for _ in range(9))"
    forward = "return sum(self.tables[i](x[:, i]) for i in range(x.size(1)))"
    assert call_of(forward, init, parameters="dim") == {"x": [4, 8]}


def test_a_signal_has_one_channel_and_room_for_its_kernels(call_of):
    init = "self.layers = nn.Sequential(nn.Conv1d(1, 4, 15), nn.Conv1d(4, 4, 41, stride=4))"
    _, channels, length = call_of("return self.layers(x)", init)["x"]
    assert channels == 1 and length >= 55


def test_a_backbone_that_takes_input_ids_is_a_language_model(server):
    forward = "return self.head(self.backbone(input_ids=ids).last_hidden_state[:, 0])"
    init = "self.backbone = backbone\nself.head = nn.Linear(backbone.config.hidden_size, 1)"
    member = server.one(layer(forward, init, "ids", "backbone"))
    assert fit_of(member)[1] == {"ids": [4, 8]}
    assert member["family"]


def test_a_config_is_read_through_a_chosen_class_and_an_optional_section(server):
    source = layer(
        "return self.inner(x) * self.gain",
        "kind = Inner if config.is_deep else Inner\nself.inner = kind(config)\n"
        "extra = config.extra if hasattr(config, 'extra') else {}\nself.gain = extra.get('gain', 2)",
        parameters="config",
    )
    inner = layer(
        "return self.act(x)", "self.act = getattr(nn, config.activation)()", "x", "config"
    )
    init, _ = fit_of(server.one(inner.replace("Layer", "Inner") + source))
    assert "activation='ReLU'" in init["config"]


def test_a_placeholder_that_is_copied_takes_keywords_and_has_a_size(server):
    def member(passed):
        source = layer(
            f"for step in self.steps:\n    x = step(x, {passed})\nreturn self.norm(x)",
            "self.steps = nn.ModuleList(copy.deepcopy(block) for _ in range(2))\n"
            "self.norm = nn.LayerNorm(block.size)",
            "x, memory",
            "block",
        )
        return server.one("import copy\n" + source)

    assert fit_of(member("key=memory"))[1] == {"x": [2, 4, 8], "memory": [2, 4, 8]}
    assert member("key=memory")["family"] != member("value=memory")["family"]


def test_a_check_looks_outside_a_range_that_init_has_declared(server, tmp_path):
    forward = "return (boxes[..., 2:] - boxes[..., :2]).relu().prod(-1)"
    area = layer(forward, call="boxes", parameters="")
    commit(tmp_path, {"area.py": area})
    census("init", ".", "--all")
    assert ".cumsum(-1)" in (tmp_path / "census.toml").read_text()
    commit(tmp_path, {"census.toml": (tmp_path / "census.toml").read_text()})
    write(tmp_path, {"area.py": area.replace(".relu()", "")})
    [result] = check(server, "--against=HEAD", status=1).values()
    assert "output" in aspects(result)
