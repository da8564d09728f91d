"""The repairs for an argument of the wrong make: a list, a dict, an array or a number for another."""

import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Python
from census_worker.fit.array_options import FULL_LENGTHS
from census_worker.fit.graphs import is_of_edges, part_of_a_graph
from census_worker.fit.provenance import Clash
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.sketch import Input, Leaf, Place, Sketch, each_and_all, name_of

MAX_ITEMS = 16
# Of a pyramid of feature maps, for an index that the code computes.
_USUAL_LEVELS = (5, 4)
_WANTS_A_SCALAR = re.compile(
    r"only (one element|integer) tensors|Boolean value of|not Tensor|got \(Tensor, int"
)


def without_axis(leaf: Input, axis: int) -> Input:
    axes = list(leaf.axes)
    del axes[axis]
    return replace(leaf, axes=tuple(axes))


def as_list(sketch: Sketch, place: Place, item: Leaf, count: int) -> Sketch:
    others = sketch.changing({place: item})
    return others.changing({(*place, index): item for index in range(count)})


def of_containers(sketch: Sketch, clash: Clash) -> Iterator[Sketch]:
    message, lists = clash.message, sketch.containers(int)
    named = {p: leaf for o in clash.operands for p in o.sources if (leaf := sketch.inputs.get(p))}
    if found := re.match(r"'Tensor' object has no attribute '(\w+)'", message):
        is_of_a_record = not re.search(rf"\.{found[1]}\(", clash.line)
        for place, leaf in named.items() if is_of_a_record else ():
            record = replace(sketch, records=sketch.records | {str(place[0])})
            yield record.changing({(*place, found[1]): _under(found[1], leaf)})
    if issubclass(clash.error, KeyError) or message.startswith("the config has no field"):
        key, dicts = message.rstrip("'").rpartition("'")[2], sketch.containers(str)
        added = {(*p, key): _under(key, sketch.leaves[items[0]]) for p, items in dicts.items()}
        # The dicts of one list have the same keys.
        for name in dict.fromkeys(place[0] for place in added):
            yield sketch.changing({p: leaf for p, leaf in added.items() if p[0] == name})
    is_lookup = clash.operation == "__getitem__" and str in map(type, clash.options)
    if is_lookup or "not str" in message:
        computed = (key for key in (*clash.options, *clash.keys) if isinstance(key, str))
        for key in [*re.findall(r"\[['\"](\w+)['\"]\]", clash.line), *computed][:1]:
            holders = {sketch.holder_of(p): leaf for p, leaf in named.items()}
            for place, leaf in holders.items():
                yield sketch.changing({place: leaf}).changing({(*place, key): leaf})
                if len(leaf.axes) == len(clash.operands[0].shape) + 1:
                    # The code went through a list of dicts, and got the rows of an array.
                    item, count = _under(key, without_axis(leaf, 0)), sketch.size_of(leaf.axes[0])
                    items = {(*place, index, key): item for index in range(min(count, MAX_ITEMS))}
                    yield sketch.changing({place: leaf}).changing(items)
    if found := re.search(r"index (-?\d) is out of bounds for dimension 0", message):
        # The code took an item of a list, and got a row of an array.
        count = max(int(found[1]) + 1, -int(found[1]))
        for place, leaf in named.items() if len(clash.operands) == 1 else ():
            yield as_list(sketch, place, leaf, count)
    if "index out of range" in message:
        # One more item may be too few to get any further.
        indices = [int(index) for index in re.findall(r"\[(-?\d+)\]", clash.line)]
        count = max((max(index + 1, -index) for index in indices), default=0)
        if indices and max(indices) < 0:
            yield from _longer_in_front(sketch, min(count, MAX_ITEMS))
        for least in (count,) if indices else (0, *_USUAL_LEVELS):
            yield from _longer(sketch, least)
    if found := re.search(r"unpack \(expected (\d)|must be (?:a )?(?:tuple|list)", message):
        for place, leaf in named.items() if not re.search(r"\.s(hape|ize)", clash.line) else ():
            yield as_list(sketch, sketch.holder_of(place), leaf, int(found[1] or 2))
    if re.search(r"'(list|tuple)' (object|and)|not (list|tuple)|got \(?(list|tuple)", message):
        yield from each_and_all(
            sketch, {place: sketch.leaves[items[0]] for place, items in lists.items()}
        )


def _longer(sketch: Sketch, least: int) -> Iterator[Sketch]:
    """All the lists, and then each."""
    longer = [
        {
            _keyed(sketch, (*place, index)): sketch.leaves[items[-1]]
            for index in range(len(items), min(max(least, len(items) + 1), MAX_ITEMS))
        }
        for place, items in (sketch.containers(int) | _numbered_dicts(sketch)).items()
    ]
    yield sketch.changing({place: leaf for more in longer for place, leaf in more.items()})
    yield from map(sketch.changing, reversed(longer))


def _longer_in_front(sketch: Sketch, count: int) -> Iterator[Sketch]:
    """The code counts from the end, where the items may already have their right shapes."""
    for place, items in sketch.containers(int).items():
        leaves = [sketch.leaves[item] for item in items]
        leaves = leaves[:1] * (count - len(leaves)) + leaves
        yield sketch.changing({(*place, index): leaf for index, leaf in enumerate(leaves)})


def _under(key: str, like: Leaf) -> Leaf:
    """Labels have one integer where their neighbours have a row."""
    if is_of_edges(key) or (isinstance(like, Input) and len(like.axes) == 2):
        like = part_of_a_graph(key) or like
    if not isinstance(like, Input) or is_of_edges(key):
        return like
    is_label = array_role_of(key) == ArrayRole.TOKEN_IDS
    if is_label == (like.dtype == "int64"):
        return like
    return Input(like.axes[:-1] or like.axes, "int64") if is_label else Input((*like.axes, "width"))


def _numbered_dicts(sketch: Sketch) -> dict[Place, list[Place]]:
    return {place: items for place, items in sketch.containers(str).items() if items[0][-1] == "0"}


def _keyed(sketch: Sketch, place: Place) -> Place:
    return (*place[:-1], str(place[-1])) if place[:-1] in sketch.containers(str) else place


def of_scalars(sketch: Sketch, clash: Clash, unset: list[str]) -> Iterator[Sketch]:
    like = next(iter(sketch.inputs.values()), None) or Input(sketch.layout.axes)
    texts = {p: leaf.rule or leaf.text for p, leaf in sketch.leaves.items() if type(leaf) is Python}
    places: list[Place] = []
    if "None" in clash.message:
        places = [*(p for p, text in texts.items() if text == "None"), *((n,) for n in unset)]
    elif re.search(r"'(int|float|bool)' object|not (int|float)|got \(?(int|float)", clash.message):
        places = [place for place, text in texts.items() if text != "None"]
    lengths = [place for place in places if array_role_of(name_of(place)) == ArrayRole.LENGTHS]
    for rule in (FULL_LENGTHS, "[length] * batch"):
        yield sketch.changing(dict.fromkeys(lengths, Python("", rule)))
    # A mask has one channel.
    one_channel = [(like.axes[0], "1", *like.axes[2:])] if len(like.axes) > 3 else []
    for axes in (*one_channel, like.axes, like.axes[:2]):
        yield from each_and_all(sketch, dict.fromkeys(places, Input(axes)))
    if _WANTS_A_SCALAR.search(clash.message):
        sources = [place for operand in clash.operands for place in operand.sources]
        for text in ("3", "False") if len(set(sources)) < len(sketch.inputs) else ():
            yield from each_and_all(sketch, dict.fromkeys(sources, Python("", text)))
