"""Decides what a slot stands for, from its names and from how the code uses it."""

import re

from census_worker.arguments import Python
from census_worker.fit.roles import ArrayRole, Role, array_role_of, is_a_count, role_of
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.usage import Sign

# As a call's first argument, these mean something else than as a constructor's.
_MAY_BE_DATA = ("p", "c", "d", "r", "i", "batch", "frame", "frames", "patch")
_SIGNED_ROLES = {
    Sign.DIVISOR: Role.HEADS,
    Sign.ROOTED: Role.HEAD_WIDTH,
    Sign.COUNT: Role.DEPTH,
    Sign.DIVIDEND: Role.WIDTH,
}


def _own_role(slot: Slot) -> Role | None:
    named = next(filter(None, map(role_of, slot.names)), None)
    if slot.path[0] == "call" and array_role_of(slot.name) and not role_of(slot.name):
        named = None  # It stays an array, though a caller has it in a variable such as `h_w`.
    is_axis = slot.has(Sign.AXIS) and not slot.has(Sign.SIZE, Sign.DIVIDEND, Sign.ROOTED)
    is_set_as_flag = slot.literals and {"True", "False"}.issuperset(slot.literals)
    if slot.annotation == "bool" or isinstance(slot.default, bool) or is_set_as_flag:
        return Role.FLAG
    if is_axis and not any(role_of(alias) for alias in slot.usage.aliases if alias != slot.name):
        return None
    if named == Role.CONFIG and isinstance(slot.default, tuple | list) and slot.default:
        return None
    if slot.annotation == "int" and slot.default is REQUIRED and named in (Role.RATE, Role.CONFIG):
        return Role.WINDOW if slot.has(Sign.DIVISOR, Sign.SIZE) else None
    if named == Role.ZERO and "in_features" in slot.usage.aliases:
        return Role.WIDTH
    if named == Role.DEPTH and "out_channels" in slot.usage.aliases and not slot.has(Sign.COUNT):
        return Role.OTHER_WIDTH
    if named in (Role.THETA, Role.SCALE) and slot.has(Sign.COUNT):
        return Role.DEPTH
    if named == Role.FLAG and slot.has(Sign.DIVISOR, Sign.SIZE):
        named = None
    if named in (Role.HIDDEN, Role.KEY_WIDTH, None) and slot.has(Sign.TIMES_HEADS):
        return Role.HEAD_WIDTH
    if named in (Role.KEY_WIDTH, Role.HEAD_WIDTH) and slot.has(Sign.DIVIDEND):
        return Role.WIDTH
    only_divides = slot.has(Sign.DIVISOR) and not (named == Role.WIDTH and slot.has(Sign.DIVIDEND))
    if role_of(slot.name) is None and only_divides and named != Role.REDUCTION:
        return Role.HEADS if not isinstance(slot.default, float) and named != Role.SCALE else named
    signed = next((role for sign, role in _SIGNED_ROLES.items() if slot.has(sign)), None)
    is_only_tested = slot.usage.signs - {Sign.REQUIRED} == {Sign.TESTED}
    return named or signed or (Role.FLAG if is_only_tested else None)


def assign_roles(siblings: dict[str, Slot]) -> None:
    for slot in siblings.values():
        slot.role = _own_role(slot)
    lower = {slot.name.lower(): slot for slot in siblings.values()}
    for first, second in (("h", "w"), ("height", "width"), ("hh", "ww"), ("nx", "ny")):
        if first in lower and second in lower and not lower[first].has(Sign.TENSOR):
            lower[first].role, lower[second].role = Role.ROWS, Role.COLUMNS
    if "k_size" in lower and not lower.keys().isdisjoint(("q_size", "v_size")):
        lower["k_size"].role = Role.KEY_WIDTH
    roles = {slot.role for slot in siblings.values()}
    for slot in siblings.values():
        if slot.role == Role.HIDDEN:
            # A config has many sizes, and its hidden one is the model's if it has an inner one too.
            is_the_models = len(slot.path) > 2 and Role.INNER in roles and "d_model" not in lower
            slot.role = Role.INNER if Role.WIDTH in roles and not is_the_models else Role.WIDTH
        elif slot.role == Role.KEY_WIDTH:
            is_input = "query_dim" in lower or "in_features" in slot.usage.aliases
            slot.role = Role.HEAD_WIDTH if Role.HEADS in roles and not is_input else Role.WIDTH
        elif (
            slot.role == Role.HEAD_WIDTH and role_of(slot.name) is None and Role.WIDTH not in roles
        ):
            slot.role = Role.WIDTH


def classify_call_argument(slot: Slot, is_first: bool) -> None:
    slot.array_role = array_role_of(slot.name) or (ArrayRole.MASK if slot.has(Sign.MASK) else None)
    if slot.array_role is None and not slot.has(Sign.SIZE):
        slot.array_role = next(filter(None, map(array_role_of, slot.site_names)), None)
    if slot.has(Sign.MATRIX) and slot.array_role not in (ArrayRole.ROTARY, ArrayRole.MASK):
        # Whatever its name says, it holds no lengths, ids or time steps.
        slot.array_role = ArrayRole.FEATURES
    if slot.array_role is None and ArrayRole.STEPS in map(array_role_of, slot.usage.aliases):
        slot.array_role = ArrayRole.STEPS
    if ArrayRole.ROTARY in map(array_role_of, slot.usage.item_names):
        slot.array_role = ArrayRole.ROTARY
    if slot.declared:
        slot.is_array = not isinstance(slot.declared, Python)
    elif slot.name.endswith("kwargs") or slot.annotation == "torch.Size":
        slot.is_array = False
    elif slot.has(Sign.TENSOR) or re.search("Tensor|ndarray", slot.annotation):
        slot.is_array = True
    elif (
        re.match(
            r"(Optional\[)?((int|float|bool|str)\b(?!\[)|([Tt]uple\[|[Ll]ist\[)+(int|str))",
            slot.annotation,
        )
        or slot.role in (Role.ROWS, Role.COLUMNS)
        or slot.has(Sign.COUNT, Sign.APPLIED, Sign.STRING)
        or any(choice.startswith("'") for choice in slot.usage.choices)
    ):
        slot.is_array = False
    elif slot.array_role and not slot.has(Sign.SIZE):
        slot.is_array = slot.default is REQUIRED or slot.default is None
    else:
        is_no_flag = role_of(slot.name) == Role.FLAG and slot.has(Sign.TERM)
        is_input = is_first and (slot.name in _MAY_BE_DATA or slot.has(Sign.TERM))
        is_batch = bool(slot.usage.keys) and role_of(slot.name) != Role.CONFIG
        is_data = slot.has(Sign.OPERAND) or is_no_flag or is_input or is_batch
        is_scalar = (
            role_of(slot.name) not in (None, Role.GRAPH) or is_a_count(slot.name)
        ) and not is_data
        slot.is_array = not (is_scalar or slot.has(Sign.SIZE, Sign.TESTED, Sign.AXIS))
        slot.is_array &= slot.default is REQUIRED or slot.default is None
