"""Tells from its text whether code takes the sequence before the batch."""

import re
from functools import lru_cache

_BATCH = r"(?:b|bs|bsz|n_?batch\w*|batch\w*)"
_SEQUENCE = r"(?:[tls]|hw|sq|\w*len\w*|\w*seq\w*|time\w*|\w*steps|\w*(?:tokens|queries))"
_THEN = r"(?:\s*[,\u00d7]\s*|\s+[x*]\s+)"
# Three axes in a row, as in `L, N, C = x.shape` or "[batch, seq_len, dim]". Torch's N is the batch,
# but beside a B it counts the positions.
_SHAPE = re.compile(
    rf"(?<![\w.])(?:(?P<first>{_SEQUENCE}{_THEN}(?:{_BATCH}|n)|n{_THEN}{_BATCH})"
    rf"|{_BATCH}{_THEN}(?:{_SEQUENCE}|n)|n{_THEN}{_SEQUENCE}){_THEN}[a-z_]",
    re.IGNORECASE,
)
_SWAPS = re.compile(
    r"permute\(\(?1, *0, *2\)|transpose\((0, *1|1, *0)\)|permute\(2, *0, *1\)|\bLND\b"
)
_TORCH_LAYER = re.compile(r"\b(MultiheadAttention|nn\.(Transformer\w*|LSTM|GRU|RNN))\(")


# A library's helpers are in many closures.
_shape_in = lru_cache(4096)(_SHAPE.search)


def is_batch_first(text: str) -> bool:
    shape = _SHAPE.search(text)
    return bool(shape and not shape["first"])


def is_sequence_first(own: str, callers: list[str], helpers: list[str]) -> bool:
    """By the texts of a definition, of those that construct it, and of those that it uses.

    It is only a hint: the checks see whether the second axis behaves as a batch.
    """
    if shape := _SHAPE.search(own):
        return bool(shape["first"])
    if any(map(_SWAPS.search, callers)):
        return True
    for texts in (callers, helpers):
        if shapes := list(filter(None, map(_shape_in, texts))):
            return any(shape["first"] for shape in shapes)
    layers = [text for text in (own, *callers, *helpers) if _TORCH_LAYER.search(text)]
    return bool(layers) and not any(re.search(r"batch_first *= *True", text) for text in layers)
