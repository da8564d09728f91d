"""How an implementation's code uses an argument. analysis.py finds that out."""

from dataclasses import dataclass, field
from enum import Enum, auto

# ("init", "dim"), ("call", "x"), or for a field of a config, ("init", "config", "hidden_size").
type Path = tuple[str, ...]
# The slots that don't take their first option, and which one they take.
type Changes = frozenset[tuple[Path, int]]


class Sign(Enum):
    DIVISOR = auto()
    DIVIDEND = auto()
    ROOTED = auto()
    SQUARED = auto()
    TIMES_HEADS = auto()
    AXIS = auto()
    SIZE = auto()
    COUNT = auto()
    TESTED = auto()
    NONE_CHECKED = auto()
    # As in `norm or nn.LayerNorm`.
    HAS_FALLBACK = auto()
    # Called by the constructor, or by the forward pass.
    FACTORY = auto()
    APPLIED = auto()
    SEQUENCE = auto()
    # A sequence that the code changes, which no tuple would allow.
    LIST = auto()
    # Searched with `in`, for something other than a constant.
    HOLDER = auto()
    # Given to `len`.
    MEASURED = auto()
    STRING = auto()
    TENSOR = auto()
    # A factor of a matrix product.
    MATRIX = auto()
    # Passed to torch. It may still be a list or a dict, of which the code has taken an item.
    OPERAND = auto()
    # Added to, subtracted from or multiplied with something.
    TERM = auto()
    ADDED = auto()
    # An array that the constructor keeps, such as a table of embeddings.
    TABLE = auto()
    # Such a table, which can't be anything else.
    EMBEDDINGS = auto()
    MASK = auto()
    INDEX = auto()
    # Cast to integers, which would leave little of random floats.
    INTEGRAL = auto()
    # The classes that a loss is given beside its scores.
    LABELS = auto()
    # Such labels, which it makes one-hot along the second axis.
    SCATTERED = auto()
    # Tested for equality with an array, which no two random floats pass.
    MATCHED = auto()
    # Tested for equality with a loop's counter, which no random float passes.
    COUNTED = auto()
    MAPPING = auto()
    # Passed on with `**`.
    SPREAD = auto()
    # A config's field that the code reads outright, rather than with a fallback.
    REQUIRED = auto()


@dataclass
class Usage:
    # The names that it goes by further on: attributes, and the parameters of what it is passed to.
    aliases: list[str] = field(default_factory=list)
    signs: set[Sign] = field(default_factory=set)
    # The constants that it is compared with.
    choices: list[str] = field(default_factory=list)
    # The classes of a library that an annotation allows for it, here or where it is passed to.
    blocks: list[str] = field(default_factory=list)
    fields: dict[str, None] = field(default_factory=dict)
    # Those of them that are called.
    methods: set[str] = field(default_factory=set)
    # The strings that an argument of the call is indexed with.
    keys: dict[str, None] = field(default_factory=dict)
    # What is read from an argument of the call as an attribute, though no tensor has it.
    members: dict[str, None] = field(default_factory=dict)
    rank: int | None = None
    # The most arguments by position that it is called with.
    arity: int = 0
    # The names of the others.
    keywords: set[str] = field(default_factory=set)
    # How many items it is unpacked into, or is tested to have.
    items: int | None = None
    item_names: list[str] = field(default_factory=list)
    # The constructor calls something that comes of it, such as an item of `(block,) * 4`.
    is_behind_a_factory: bool = False
