"""What the code states about the arrays of its call: `x: (B, T, C, H, W)` in a comment, and the like."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from census_worker.fit import layouts
from census_worker.fit.layouts import HEAD, Layout
from census_worker.fit.roles import ArrayRole
from census_worker.fit.sketch import AS_NUMPY, Input, Sketch
from census_worker.fit.slot import Slot
from census_worker.fit.usage import Sign
from census_worker.signatures import parse
from census_worker.target import Target

# By the name of an argument. One whose shape isn't stated has no axes.
type Stated = Mapping[str, Input]

_AXIS = r"\w[\w *+/-]*"
_SHAPE = rf"[\[(] *({_AXIS}(?:, *{_AXIS})+),? *[\])]"
# Each has the name in place of {0}, and gives the axes.
_IN_CODE = [
    r"(?m)^ *\(?(\w+(?: *, *\w+)+)\)? *= *{0}\.(?:shape|size\(\)) *(?:#|$)",
    rf"(?m)^ *{{0}}\b[^#\n(]*, *#[^\n]*?{_SHAPE}",
    r"\b{0}: *\w+\[[\w.]+, *['\"](\w+(?: \w+)+)['\"]",
]
_IN_PROSE = rf"(?m)(?:^|:param)[ `*-]*(?:\w+, *)*{{0}}\b(?![.\[(]| *=)[^\n=]*?(?:[^\w\]]|shape|[Ss]ize){_SHAPE}"
_PROSE = re.compile(r'(?s)#([^\n]*)|"""(.*?)"""')
_NO_AXIS = re.compile(
    r"(?i)optional|tensor|array|float|\bint\b|bool|\bstr\b|none|tuple|list|^[xy]\d"
)
_BATCH = re.compile(r"_*(b|bs|bz|bsz|b *\*.*|.*batch.*)")
_SIDES = {
    "rows": re.compile(r"h|h_?(\d|in)|.*height"),
    "columns": re.compile(r"w|w_?(\d|in)|.*width"),
}
_CHANNELS = re.compile(r"c|c_?(\d|in)|ch|.*chann?e?l?s?")
_HEADS = re.compile(r"h|nh|.*heads?(_num)?")
_POSITIONS = re.compile(r"[klmnst]_?\d?|[lnt]_.*|.*(len|seq|time|step|num_(?!feat|class)).*")


def stated_by(target: Target, arrays: list[Slot]) -> Stated:
    source = "".join(parsed[1] for parsed in map(parse, target.call_functions[:1]) if parsed)
    docstring = str(getattr(target.definition, "__doc__", ""))
    forms = {slot.name: _form_of(slot, source, docstring) for slot in arrays if _is_open(slot)}
    return {name: form for name, form in forms.items() if form.axes or form.method}


def layout_for(stated: Stated) -> Layout:
    names = {axis for form in stated.values() for axis in form.axes}
    if "rows" in names:
        return layouts.VIDEO if "frames" in names else layouts.IMAGE
    has_rows = all(len(form.axes) <= 2 for form in stated.values())
    return layouts.ROWS if has_rows else layouts.TOKENS


def as_stated(sketch: Sketch, stated: Stated) -> Sketch:
    """An argument that the sketch leaves to its default stays so."""
    passed = {place[0] for place in sketch.leaves}
    one_each = {"int64": ("batch",)}
    return sketch.changing(
        {
            (name,): replace(form, axes=form.axes or one_each.get(form.dtype, sketch.layout.axes))
            for name, form in stated.items()
            if name in passed
        }
    )


def _is_open(slot: Slot) -> bool:
    is_special = slot.array_role in (ArrayRole.CACHE, ArrayRole.LENGTHS, ArrayRole.REGIONS)
    holds_several = re.match(r"(Optional\[)?([Tt]uple|[Ll]ist|[Dd]ict|Sequence)", slot.annotation)
    is_plain = not (is_special or holds_several or slot.usage.items or slot.usage.keys)
    return is_plain and slot.name.isidentifier() and not slot.declared


def _form_of(slot: Slot, source: str, docstring: str) -> Input:
    is_index = slot.array_role in (ArrayRole.TOKEN_IDS, ArrayRole.EDGES)
    dtype = "int64" if is_index or slot.has(Sign.INDEX, Sign.LABELS, Sign.COUNTED) else "float32"
    dtype = "bool" if slot.array_role == ArrayRole.MASK else dtype
    method = AS_NUMPY if re.fullmatch(r"[\w.]*ndarray", slot.annotation) else ""
    shape = next(filter(_is_a_shape, _statements_of(slot.name, source, docstring)), "")
    words = re.split(" *, *" if "," in shape else " ", shape.strip().lower()) if shape else []
    return Input(_axes_for(words), dtype, method)


def _statements_of(name: str, source: str, docstring: str) -> Iterator[str]:
    # Once the name is bound again, it means another array.
    code = re.split(rf"(?m)^ *(?:\w+, *)*{name}(?:, *[\w(), ]+)? = ", source)[0]
    for pattern in _IN_CODE:
        yield from re.findall(pattern.format(name), code)
    for prose in (*map("".join, _PROSE.findall(code)), docstring):
        yield from re.findall(_IN_PROSE.format(name), prose)


def _is_a_shape(text: str) -> bool:
    """And no type, range or list of coordinates."""
    is_range = re.fullmatch(r"\d+, *\d+", text) or re.search(r"\b0", text)
    return not (is_range or _NO_AXIS.search(text))


def _axes_for(words: list[str]) -> tuple[str, ...]:
    """In terms of a layout's sizes."""
    axes = {index: word for index, word in enumerate(words) if word.isdecimal()}

    def take(name: str, pattern: re.Pattern[str]) -> bool:
        free = (i for i, word in enumerate(words) if i not in axes and pattern.fullmatch(word))
        if (index := next(free, None)) is not None:
            axes[index] = name
        return index is not None

    if not take("batch", _BATCH) and (len(words) > 2 or words[:1] == ["n"]):
        axes[0] = "batch"
    is_grid = all(any(map(side.fullmatch, words)) for side in _SIDES.values())
    for name, side in _SIDES.items() if is_grid else ():
        take(name, side)
    has_heads = not is_grid and len(words) == 4 and take("heads", _HEADS)
    width = HEAD if has_heads else "width"
    others = [i for i, word in enumerate(words) if i not in axes and not _POSITIONS.fullmatch(word)]
    if not take(width, _CHANNELS) and others:
        axes[others[-1]] = width
    rest = "frames" if is_grid else "length"
    return tuple(axes.get(index, rest) for index in range(len(words)))
