"""The probes that give an option another value: flags, choices, numbers and rates."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Python, at
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Probe, sum_of
from census_worker.comparison.rates import drops_items
from census_worker.comparison.sizes import is_named_in
from census_worker.comparison.survey import is_rate, rule_of, setting, takes_several, value_of
from census_worker.comparison.values import alternatives, fraction
from census_worker.fit.roles import Role
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.usage import Sign

# These fetch, print or place things, and leave the computation alone.
_NO_OPTION = re.compile(
    r"pretrained|download|verbose|debug|progress|(^|_)(device|dtype|(file|ckpt|checkpoint)_path)$"
)
# The sizes vary these.
_FOLLOW_THE_INPUT = (
    *(Role.WIDTH, Role.HEADS, Role.BATCH, Role.LENGTH, Role.FRAMES),
    *(Role.ROWS, Role.COLUMNS, Role.RESOLUTION),
)
# So many numbers get a probe each. Further ones share probes.
_LONE_NUMBERS = 4
_SHARED_NUMBERS = 4
_LONE_RATES = 3
_MANY_ITEMS = 24
# A default that the fit replaced gets a probe, unless it is the size of a real model.
_SMALL_DEFAULT = 32
_MAX_DEPENDENT_TRIALS = 100
_HOSTS_PER_OPTION = 10


def plan_options(draft: Draft, may_share: bool) -> list[Probe]:
    """Returns the departures that ran."""
    numbers: list[Probe] = []
    ran: list[Probe] = []
    settings = [slot for slot in draft.survey.settings() if not _NO_OPTION.search(slot.name)]
    # Flags first, in case the budget ends.
    settings.sort(key=lambda slot: not isinstance(value_of(slot, draft.base), bool | str))
    for slot in draft.nearest_first(settings):
        for candidates in departures_of(draft, slot):
            probe = next(filter(draft.works, candidates), None)
            if probe is None or _is_idle(draft, probe, slot):
                draft.spare.append(probe or candidates[0])
                continue
            waiting = (draft.trial(other).behaviour for other in numbers)
            if not draft.is_news(probe) or draft.trial(probe).behaviour in waiting:
                continue
            ran.append(probe)
            is_number = type(value_of(slot, draft.base)) not in (bool, str)
            # Another number beside it could hide a change, as in `stride != 1 or width != out`.
            is_aside = is_number and not draft.focus.is_named(slot.names)
            if may_share and is_aside and draft.trial(probe).lines <= draft.lines:
                numbers.append(probe)
            else:
                draft.keep(probe)
    for probe in numbers if len(numbers) <= _LONE_NUMBERS else _shared(draft, numbers):
        draft.keep(probe)
    return ran


def _is_idle(draft: Draft, probe: Probe, slot: Slot) -> bool:
    """A config's field may run other lines in the config's own class, and yet do nothing here."""
    trial, plain = draft.trial(probe), draft.plain
    own = {
        line
        for line in trial.lines ^ plain.lines
        if len(slot.path) < 3 or line[0] == draft.survey.path
    }
    return trial.results == plain.results and not own


def plan_rates(draft: Draft) -> Probe | None:
    """All of them at once, each with a value of its own."""
    taken: list[float] = []
    probes = []
    for slot in draft.survey.settings():
        value = value_of(slot, draft.base)
        if is_rate(slot, value):
            taken.append(fraction(slot.name, taken))
            probes.append(setting(slot, repr(round(taken[-1] / 2, 3))))
        elif slot.name in ("training", "train") and value is False:
            probes.append(setting(slot, "True"))
    if not taken:
        return None
    every = sum_of(probes)
    probe = replace(_mended(draft, every) or together(draft, probes), name="rates above 0")
    if not probe.settings:
        return None
    draft.keep(probe)
    rates = [slot for slot in draft.survey.settings() if is_rate(slot, value_of(slot, draft.base))]
    # The noise of one rate can drown what has happened to another, and a half shows the most.
    near = (s for s in draft.nearest_first(rates) if draft.focus.may_bear_on(s.names))
    for slot in itertools.islice(near, _LONE_RATES):
        draft.keep_first(_alone(slot, "0.5"))
        # At a threshold up to which it counts as none, it shows nothing new on this side.
        for rate in (r for r in draft.survey.across_thresholds(slot, 0.5) if 0 < float(r) < 0.5):
            if lone := next(filter(draft.works, _alone(slot, rate)), None):
                draft.keep(lone)
    # Code may treat a rate as none below some threshold, where it should only at 0.
    small = probe | sum_of(
        setting(s, repr(round(t / 10, 3))) for s, t in zip(rates, taken, strict=True)
    )
    draft.keep_first([replace(small, name="small rates")])
    return probe


def _alone(slot: Slot, rate: str) -> list[Probe]:
    """A rate that drops whole items draws only once for each, so it gets many if it can."""
    lone = setting(slot, rate)
    return [replace(lone, sizes={"batch": _MANY_ITEMS}), lone] if drops_items(slot.name) else [lone]


def _mended(draft: Draft, probe: Probe) -> Probe | None:
    """Itself if it trains, or else with another value for an option that its error names."""
    if draft.trains(probe):
        return probe
    error = draft.trial(probe).complaint.replace(" ", "_")
    named = (slot for slot in draft.survey.settings() if len(slot.name) > 2 and slot.name in error)
    others = (other for slot in named for other in _any_other_values(draft, slot))
    return next(filter(draft.trains, (probe | other for other in others)), None)


def _any_other_values(draft: Draft, slot: Slot) -> Iterator[Probe]:
    yield from itertools.chain.from_iterable(departures_of(draft, slot))
    if type(value_of(slot, draft.base)) is int:
        yield from (setting(slot, repr(number)) for number in (3, 2, 1))


def plan_dependent_options(draft: Draft, hosts: list[Probe]) -> list[Probe]:
    """Tries each departure that raised or did nothing together with others. Returns those kept."""
    kept: list[Probe] = []
    left = _MAX_DEPENDENT_TRIALS
    for probe in sorted(draft.spare, key=draft.focus.distance_of):
        if any(other.name.startswith(f"{probe.name},") for other in kept):
            continue
        for host in _hosts_for(draft, probe, [*hosts, *kept])[:left]:
            left -= 1
            if _adds_to(draft, host, probe) and draft.keep_first([host | probe]):
                kept.append(host | probe)
                break
    return kept


def _hosts_for(draft: Draft, probe: Probe, hosts: list[Probe]) -> list[Probe]:
    usable = [host for host in hosts if host.settings.isdisjoint(probe.settings)]
    if draft.works(probe):
        # One trial says whether any of them gives it something to do.
        every = replace(together(draft, usable), name="many options")
        is_idle = draft.works(every | probe) and not _adds_to(draft, every, probe)
        return [] if is_idle or not usable else [*usable[:_HOSTS_PER_OPTION], every]
    # The error may name what it lacks.
    error = draft.trial(probe).complaint
    others = [other for other in draft.spare if other.settings.isdisjoint(probe.settings)]
    pool = [*filter(draft.works, others), *others, *usable]
    named = [p for p in pool if any(name in error for name in p.names)]
    return [*named, *pool][:_HOSTS_PER_OPTION]


def together(draft: Draft, probes: list[Probe]) -> Probe:
    """As many of the departures as work with each other, earlier ones first."""
    every = Probe()
    for probe in probes:
        every = every if probe.settings & every.settings else every | probe
    if draft.works(every):
        return every
    total = Probe()
    for probe in probes:
        if not probe.settings & total.settings and draft.works(total | probe):
            total |= probe
    return total


def _shared(draft: Draft, probes: list[Probe]) -> Iterator[Probe]:
    while probes:
        total, rest = probes[0], []
        for probe in probes[1:]:
            has_room = len(total.settings) < _SHARED_NUMBERS and not probe.settings & total.settings
            # One option may switch another off.
            if has_room and _adds_to(draft, total, probe):
                total |= probe
            else:
                rest.append(probe)
        yield total
        probes = rest


def _adds_to(draft: Draft, total: Probe, probe: Probe) -> bool:
    both = draft.trial(total | probe).results
    alone = (draft.trial(total).results, draft.trial(probe).results)
    return draft.works(total | probe) and both not in alone


def plan_zeros(draft: Draft) -> None:
    """`or` takes a zero for a missing value, so that it shows nothing new on this side."""
    for slot in draft.survey.settings():
        is_tested = slot.has(Sign.HAS_FALLBACK) and slot.default is None
        # Nobody means a size or a scale of 0.
        is_real = slot.role in (None, Role.SCALE) and "float" in slot.annotation
        is_meant = slot.role in (Role.RATE, Role.ZERO) or (is_real and "scale" not in slot.name)
        if is_tested and is_meant and draft.focus.is_named(slot.names):
            zero = setting(slot, "0" if slot.role == Role.ZERO else "0.0")
            if draft.works(zero):
                draft.keep(zero)


def _apart_from_the_input(draft: Draft, slot: Slot, rule: str) -> Iterator[list[Probe]]:
    """Two sizes that follow one axis are equal wherever that goes, and a change may compare them."""
    twins = [other for other in draft.survey.settings() if rule_of(other, draft.base) == rule]
    if (
        len(twins) > 1
        and type(value_of(slot, draft.base)) is int
        and draft.focus.is_named(slot.names)
    ):
        for rules in ((f"{rule} + 2", f"2 * ({rule})"), (f"{rule} - 2", f"({rule}) // 2")):
            yield [setting(slot, other) for other in rules]


def departures_of(draft: Draft, slot: Slot) -> Iterator[list[Probe]]:
    """Of each list, the first that runs is worth a probe."""
    rule, value = rule_of(slot, draft.base), value_of(slot, draft.base)
    follows = slot.role in _FOLLOW_THE_INPUT and slot not in draft.survey.further_widths()
    if slot.has(Sign.SEQUENCE) and (type(value) is bool or is_rate(slot, value)):
        # One value stands for a pair, whose items may be mixed up.
        pair = (value, not value) if type(value) is bool else (0.1, 0.45)
        for probe in (setting(slot, repr(items)) for items in (pair, pair[::-1])):
            yield [replace(probe, needs=(*probe.needs, takes_several(slot)))]
    if follows and is_named_in(rule or ""):
        yield from _apart_from_the_input(draft, slot, rule or "")
        return
    if is_rate(slot, value):
        return
    singles = [*draft.survey.choices(slot), *draft.survey.across_thresholds(slot, value)]
    if rule is not None and type(slot.default) is int and 0 < slot.default <= _SMALL_DEFAULT:
        singles.append(repr(slot.default))
    is_optional = slot.has(Sign.NONE_CHECKED) and slot.default is not REQUIRED
    if value is not None and (is_optional or slot.default is None):
        singles.append("None")
    # The base already gives an invented number a value of its own.
    is_invented = type(value) is float and slot.default is REQUIRED and value < 1
    others = [] if is_invented and slot.role is None else alternatives(slot, value, rule)
    for rules in (*([single] for single in dict.fromkeys(singles)), *others):
        probes = []
        for other in rules:
            text = getattr(at(Python(other, other), draft.layout.sizes), "text", "")
            if text not in (repr(value), rule, f"nn.{getattr(value, '__name__', '')}"):
                probes.append(setting(slot, other, f"{'.'.join(slot.path[1:])}={text}"))
        if probes:
            yield probes
    if slot.role == Role.KV_HEADS:
        # With several groups of several heads, their order matters.
        grouped = setting(slot, "2", f"6 heads, {slot.name}=2")
        yield [replace(grouped, sizes={"heads": 6, "width": width}) for width in (48, 96)]
