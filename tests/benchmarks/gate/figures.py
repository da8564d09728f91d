"""Prints counts, each with what it is counted out of."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence


def share(count: int, total: int) -> str:
    return f"{count} of {total}" + (f" ({count / total:.1%})" if total else "")


def print_table(title: str, columns: Sequence[str], cases: Iterable[tuple[str, str]]) -> None:
    """Counts cases, each a row and a column. Every case is in its row's total."""
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for row, column in cases:
        rows[row][column] += 1
    if not rows:
        return
    print(f"\n| {' | '.join([title, 'total', *columns])} |\n{'|---' * (len(columns) + 2)}|")
    for row, counts in [*sorted(rows.items()), ("all", sum(rows.values(), Counter[str]()))]:
        cells = [f"{counts[c]} ({counts[c] / counts.total():.0%})" for c in columns]
        print(f"| {' | '.join([row, str(counts.total()), *cells])} |")
