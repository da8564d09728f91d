"""Inputs whose shapes the code fixes, or that depend on each other."""

import weakref

import pytest
import torch

from harness import fit_of, layer, passed
from planning import Provenance


def shapes(value):
    if "array" in value:
        return [value["array"]["shape"]]
    return [shape for item in value.get("tuple", {}).get("items", []) for shape in shapes(item)]


def call_of(member):
    assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]
    assert member["family"]
    given = (a for a in member["arguments"]["call"] if a["origin"] != "ORIGIN_DEFAULT")
    return {argument["name"]: argument["value"] for argument in given}


def test_each_skip_connection_gets_its_own_channels_and_size(server):
    source = layer(
        "x = self.b(torch.cat([near, self.up(self.a(x))], 1))\n"
        "return self.c(torch.cat([far, self.up(x)], 1))",
        "self.a, self.b, self.c = nn.Conv2d(40, 10, 1), nn.Conv2d(30, 6, 1), nn.Conv2d(17, 1, 1)\n"
        "self.up = nn.Upsample(scale_factor=2)",
        call="x, near, far",
        parameters="",
    )
    [x], [near], [far] = map(shapes, call_of(server.one(source)).values())
    assert [x[1], near[1], far[1]] == [40, 20, 11]
    assert far[2:] == [2 * side for side in near[2:]] == [4 * side for side in x[2:]]


def test_a_list_gets_its_length_and_each_item_its_width(server):
    source = layer(
        "return sum(self.heads[i](stages[i]).mean() for i in range(5))",
        "self.heads = nn.ModuleList(nn.Conv2d(n, 2, 1) for n in (5, 7, 11, 13, 17))",
        call="stages",
        parameters="",
    )
    stages = shapes(call_of(server.one(source))["stages"])
    assert [shape[1] for shape in stages] == [5, 7, 11, 13, 17]


@pytest.mark.parametrize(
    ("flattened", "rows", "columns"), [("x.flatten(1)", 7, 11), ("x.view(-1, 4 * 23 * 23)", 23, 23)]
)
def test_an_image_gets_the_sides_that_its_flattened_features_need(server, flattened, rows, columns):
    source = layer(
        f"x = F.max_pool2d(self.conv(x), 2)\nreturn self.fc({flattened})",
        f"self.conv, self.fc = nn.Conv2d(3, 4, 5, 3), nn.Linear(4 * {rows * columns}, 2)",
        parameters="",
    )
    [x] = shapes(call_of(server.one(source))["x"])
    assert [((side - 5) // 3 + 1) // 2 for side in x[2:]] == [rows, columns]


def test_an_adjacency_matrix_is_square(server):
    source = layer(
        "return torch.spmm(b, torch.mm(a, self.fc(x))) + self.fc(x)",
        "self.fc = nn.Linear(37, 5)",
        call="x, a, b",
        parameters="",
    )
    [x], [a], [b] = map(shapes, call_of(server.one(source)).values())
    assert x[1] == 37 and a == b == [x[0], x[0]]


def test_a_volume_grows_until_its_pools_have_room(server):
    source = layer(
        "return self.net(x)",
        "self.net = nn.Sequential(nn.Conv3d(1, 2, 1), *[nn.MaxPool3d(2)] * 3)",
        parameters="",
    )
    [shape] = shapes(call_of(server.one(source))["x"])
    assert shape[:2] == [2, 1] and min(shape[2:]) == 8


def test_probabilities_are_in_their_range(server):
    source = layer("return F.binary_cross_entropy(x, y)", call="x, y", parameters="")
    for value in call_of(server.one(source)).values():
        assert value["tuple"]["items"][0]["python"].endswith("arrays[0].sigmoid()")


def test_a_dict_gains_the_keys_that_a_helper_reads(server):
    source = layer("return batch['image'] * weight_of(batch)", call="batch", parameters="")
    source += "weight_of = lambda given: given['weight'].exp()\n"
    batch = call_of(server.one(source))["batch"]
    assert "'weight': arrays[1]" in batch["tuple"]["items"][0]["python"]


def test_a_change_in_how_a_dict_is_read_is_a_difference(server):
    a, b = (
        server.one(layer(f"return maps['{x}'] - 2 * maps['{y}'] + maps['a']", call="maps"))
        for x, y in ("ab", "ba")
    )
    assert a["family"] and a["family"] != b["family"]


@pytest.mark.parametrize(
    ("forward", "value"),
    [("return x * (1 - self.k) + self.k", "0.3"), ("return x[:, : self.k]", "8")],
)
def test_a_number_with_no_telling_name_is_a_fraction_unless_it_is_a_size(server, forward, value):
    assert passed(server.one(layer(forward, "self.k = k", parameters="k"))) == {"k": value}


def test_it_shows_where_a_wrapper_calls_what_it_wraps(server):
    a, b = (
        server.one(layer(forward, "self.fn = fn", parameters="fn"))
        for forward in ("return self.fn(x) + x", "return self.fn(x + x)")
    )
    assert a["family"] != b["family"]


def test_code_that_wants_numpy_gets_it(server):
    source = layer(
        "return self.table(torch.from_numpy(ids))", "self.table = nn.Embedding(9, dim)", call="ids"
    )
    member = server.one(source)
    assert member["family"], member["failure"]
    assert ".numpy(" in passed(member, "call")["ids"][0]


def test_cameras_are_matrices_whatever_their_names(server):
    forward = (
        "n, _, h, w = depth.shape\n"
        "rays = lens @ torch.ones(1, 3, h * w).cumsum(2) * depth.view(n, 1, h * w)\n"
        "return torch.bmm(pose, rays) + shift.view(n, 3, 1)"
    )
    member = server.one(layer(forward, call="depth, lens, pose, shift", parameters=""))
    call = passed(member, "call")
    assert member["family"] and (call["depth"][1], call["lens"]) == (1, [2, 3, 3])


def test_what_has_its_values_listed_is_a_dict(server):
    member = server.one(layer("return sum(part.mean() for part in parts.values())", call="parts"))
    assert member["family"] and passed(member, "call")["parts"][0].endswith("}")


def test_targets_are_a_list_of_dicts(server):
    forward = (
        "pairs = zip(scores.unbind(), targets)\n"
        "return sum(F.cross_entropy(own, target['labels']) * target['weights'].mean() for own, target in pairs)"
    )
    member = server.one(layer(forward, call="scores, targets", parameters=""))
    assert "[{'labels': arrays[0], 'weights': arrays[1]}, {" in passed(member, "call")["targets"][0]


def test_an_image_gets_sides_that_survive_halving_and_doubling(server):
    source = layer(
        "near = self.down(x)\nreturn torch.cat([near, self.up(self.halve(near))], 1)",
        "self.down, self.halve = nn.Conv2d(5, 2, 1, stride=16), nn.Conv2d(2, 2, 1, stride=2)\n"
        "self.up = nn.Upsample(scale_factor=2)",
        parameters="",
    )
    assert shapes(call_of(server.one(source))["x"]) == [[2, 5, 32, 32]]


def test_a_small_table_gets_indices_that_it_has(server):
    source = layer("return self.kinds(x)", "self.kinds = nn.Embedding(2, 5)", parameters="")
    assert ".remainder(2)" in str(call_of(server.one(source))["x"])


def test_mending_leaves_a_declared_width_as_it_is(server):
    config = '[[implementation]]\nsymbol = "Layer"\ninit.dim = 8\n'
    source = layer(
        "return self.a(x) + self.b(y).sum()",
        "self.a, self.b = nn.Linear(37, dim), nn.Linear(41, dim)",
        call="x, y",
    )
    member = server.examine({"model.py": source, "census.toml": config})["model.py"]
    assert call_of(member)
    assert passed(member) == {"dim": "8"}


def test_a_loss_on_probabilities_is_not_in_the_bucket_of_one_on_logits(server):
    loss = "return F.binary_cross_entropy({}, torch.ones_like(x))"
    members = server.examine(
        {f"{n}.py": layer(loss.format(x)) for n, x in (("a", "x"), ("b", "x.sigmoid()"))}
    )
    assert members["a.py"]["bucket"] == members["b.py"]["bucket"] + ".sigmoid"


@pytest.mark.parametrize("shape", [[2, 1, 8], [128, 3, 4, 4]])
def test_a_declared_array_keeps_its_shape(server, shape):
    config = f'[[implementation]]\nsymbol = "Layer"\ncall.x = {{ shape = {shape} }}\n'
    source = layer("return x + y", call="x, y", parameters="")
    member = server.examine({"model.py": source, "census.toml": config})["model.py"]
    assert shapes(call_of(member)["x"]) == [shape]


def test_the_constructor_changes_for_an_error_that_only_a_mended_call_reaches(server):
    source = layer(
        "y = self.a(x) + self.b(other).repeat(1, 1, 2)[..., :10]\nreturn getattr(y, self.last)()",
        "self.a, self.b, self.last = nn.Linear(11, 10), nn.Linear(13, 5), last",
        call="x, other",
        parameters="last",
    )
    init, call = fit_of(server.one(source))
    assert init == {"last": "'relu'"}
    assert (call["x"][-1], call["other"][-1]) == (11, 13)


def test_a_fault_behind_the_shapes_is_the_one_that_is_reported(server):
    source = layer(
        "y = self.a(x) + self.b(other)\nreturn y * self.gone",
        "self.a, self.b = nn.Linear(11, 5), nn.Linear(13, 5)",
        call="x, other",
        parameters="",
    )
    assert "no attribute 'gone'" in server.one(source)["failure"]["message"]


def test_a_size_is_approached_through_strides_that_leave_a_remainder(server):
    source = layer(
        "y = self.second(self.first(x.unsqueeze(1)))\nreturn self.rnn(y.transpose(1, 2).flatten(2))[0]",
        "self.first, self.second = nn.Conv2d(1, 2, 3, 2), nn.Conv2d(2, 2, 3, 2)\n"
        "self.rnn = nn.GRU(38, 3, batch_first=True)",
        parameters="",
    )
    assert 79 <= fit_of(server.one(source))[1]["x"][-1] <= 82


def test_two_classes_get_labels_that_they_have(server):
    forward = "return (scores * F.one_hot(target, 2)).sum(-1)"
    _, call = fit_of(server.one(layer(forward, call="scores, target", parameters="")))
    assert ".remainder(2)" in call["target"][0]


def test_a_sparse_array_is_no_reason_for_a_gpu(server):
    source = layer("return x * links._values().sum()", call="x, links", parameters="")
    assert ".to_sparse()" in fit_of(server.one(source))[1]["links"][0]


def test_an_array_that_is_flattened_into_the_batch_has_one_number_for_each_item(server):
    source = layer(
        "return self.conv(x) * self.embed(levels.view(-1, 1))[:, :, None, None]",
        "self.conv, self.embed = nn.Conv2d(11, 5, 1), nn.Linear(1, 5)",
        call="x, levels",
        parameters="",
    )
    _, call = fit_of(server.one(source))
    assert (call["x"][:2], call["levels"]) == ([2, 11], [2])


def test_an_input_is_followed_through_its_data(server):
    source = layer(
        "return self.a(x) + self.b(other.data.repeat(1, 1, 3))",
        "self.a, self.b = nn.Linear(11, 5), nn.Linear(39, 5)",
        call="x, other",
        parameters="",
    )
    assert fit_of(server.one(source))[1]["other"][-1] == 13


def test_an_input_is_as_wide_as_the_parts_that_it_is_split_into(server):
    source = layer("return x.split([1, 3, 6, 4], -1)[2].tanh()", parameters="")
    assert fit_of(server.one(source))[1]["x"][-1] == 14


def test_a_mask_is_as_long_as_what_it_selects_from(server):
    source = layer(
        "return self.fc(x).view(-1)[:7][kept > 0]", "self.fc = nn.Linear(11, 5)", "x, kept", ""
    )
    assert fit_of(server.one(source))[1]["kept"] == [7]


def test_the_frames_of_a_clip_get_the_channels_that_a_head_takes(server):
    forward = "return self.fc(torch.cat([clip[:, i, :, :, :].mean((2, 3)) for i in (0, 1)], 1))"
    source = layer(forward, "self.fc = nn.Linear(74, 5)", call="clip", parameters="")
    assert fit_of(server.one(source))[1]["clip"][2] == 37


def test_a_pretrained_transformer_gets_the_one_size_of_image_that_it_takes(server):
    init = (
        "import timm\nnames = {'base': 'vit_base_patch16_224'}\n"
        "self.net = timm.create_model(names[size], pretrained=True, num_classes=0)"
    )
    source = layer("return self.net(x[..., 1:, 1:])", init, parameters="size")
    assert fit_of(server.one(source))[1]["x"] == [1, 3, 225, 225]


def test_what_is_kept_of_a_failed_call_does_not_hold_the_model():
    model, x = torch.nn.Linear(3, 2), torch.ones(4)
    weight, provenance = weakref.ref(model.weight), Provenance({"x": x})
    try:
        with provenance:
            model(x)
    except RuntimeError as error:
        clash = provenance.clash(error)
    del model
    assert clash.operation == "linear" and weight() is None
