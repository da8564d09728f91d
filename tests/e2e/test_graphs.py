"""The fit of graph networks: a row for each node, a column for each edge, and two graphs."""

import pytest

from harness import HEADER, fit_of, layer

MESSAGES = """
source, target = {0}edge_index[0], {0}edge_index[1]
sent = self.fc(torch.cat([{0}x[source], {0}edge_attr], 1))
nodes = torch.zeros_like({0}x).index_add(0, target, sent)
return torch.zeros(int({0}batch.max()) + 1, nodes.size(1)).index_add(0, {0}batch, nodes)
"""
LAYER = "self.fc = nn.Linear(2 * dim, dim)"


def test_a_layer_gets_edges_their_features_and_the_graph_of_each_node(server):
    member = server.one(layer(MESSAGES.format(""), LAYER, "x, edge_index, edge_attr, batch"))
    _, call = fit_of(member)
    assert (call["x"], call["edge_index"], call["edge_attr"]) == ([4, 8], [2, 4], [4, 8])
    assert member["output"]["shape"] == [2, 8]
    assert member["family"]


def test_a_model_gets_them_in_one_object(server):
    member = server.one(layer(MESSAGES.format("data."), LAYER, "data"))
    assert sorted(fit_of(member)[1]["data"][1:]) == [[2, 4], [4, 8], [4, 8]]
    assert member["output"]["shape"] == [2, 8]


def test_an_item_of_a_dict_becomes_an_object_where_its_attributes_are_read(server):
    helper = "def pooled(part):\n    return part.x.sum(-1) + part.extra.mean()\n"
    source = layer("return pooled(batch['drug'])", call="batch", parameters="")
    [packing, *arrays] = fit_of(server.one(HEADER + helper + source))[1]["batch"]
    assert "'drug': Config({'x': arrays[0], 'extra': arrays[1]})" in packing
    assert len(arrays) == 2


def test_a_constructor_gets_edges_and_not_their_number(server):
    source = layer(
        "return x[:, self.edges[0]] - x[:, self.edges[1]]",
        "self.edges = torch.LongTensor(edge_index)",
        parameters="edge_index",
    )
    assert fit_of(server.one(source))[0] == {"edge_index": "torch.arange(8).view(2, 4) % 3"}


def test_knowledge_has_no_edges(server):
    source = layer(
        "return x + self.table(knowledge_idx)",
        "self.table = nn.Embedding(9, dim)",
        "x, knowledge_idx",
    )
    assert fit_of(server.one(source))[1]["x"] == [2, 4, 8]


@pytest.mark.parametrize("name", ["hyperedge_index", "edge_index_pos"])
def test_edges_may_be_of_a_kind(server, name):
    source = layer(f"source, sink = {name}\nreturn x[source] * x[sink]", call=f"x, {name}")
    assert fit_of(server.one(source))[1] == {"x": [4, 8], name: [2, 4]}
