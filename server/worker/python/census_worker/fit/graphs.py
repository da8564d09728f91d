"""The arrays of a batch of graphs, in which `batch` counts the nodes and `length` the edges."""

import re

from census_worker.arguments import by_rule
from census_worker.fit.roles import ArrayRole
from census_worker.fit.sketch import Input, Leaf

# By their usual names. The first half of the nodes is one graph, and the rest another.
_PARTS: dict[str, Leaf] = {
    ArrayRole.EDGES.value: Input(("2", "length"), "int64"),
    r"(.*_)?edge_(weight|norm)s?": Input(("length",), method=".sigmoid()"),
    r"(.*_)?edge_types?": Input(("length",), "int64"),
    r"(.*_)?edge_(?!i[nd]).*": Input(("length", "width")),
    r"(.*_)?batch": by_rule("2 * torch.arange(batch) // batch"),
    r"ptr": by_rule("torch.tensor([0, (batch + 1) // 2, batch])"),
    r"num_graphs|batch_size": by_rule("2"),
    r"num_nodes": by_rule("batch"),
    r"pos|coords?": Input(("batch", "3")),
}


def part_of_a_graph(name: str) -> Leaf | None:
    """None for the features of its nodes, which may go by any name."""
    return next((leaf for names, leaf in _PARTS.items() if re.fullmatch(names, name)), None)


def is_of_edges(name: str) -> bool:
    return bool(re.match(r"(.*_|hyper)?edge(s$|_)", name))
