"""The tables from whose first rows each release made the states in samples/stream-*."""

import math

FED, OPEN = 12, 2  # the rounds that those states were fed, and how many of them had no outcome


def day(number):
    return f"2025-01-{number + 1:02}"


TABLES = {
    "stores": (lambda n: {"date": day(n // 2), "store": "pq"[n % 2], "promo": "planned"}, []),
    "names": (lambda n: {"question": f"q{n}"}, ["--window", "4"]),
    "weeks": (lambda n: {"week": n + 1}, []),
    "backtest": (
        lambda n: {"unique_id": "pq"[n % 2], "ds": day(n // 2 + 1), "cutoff": day(n // 2)},
        [],
    ),
}


def table(name, rounds, known=math.inf, columns=("y", "a", "b")):
    """These rounds as CSV, with the outcomes of those before `known`."""
    rows = []
    for n in rounds:
        y = round(10 + 3 * math.sin(n), 2) + 0.001
        cells = {"y": y if n < known else "", "a": y + n % 3 - 0.75, "b": y - n % 4 + 1.25}
        rows.append(TABLES[name][0](n) | {each: cells[each] for each in columns})
    return "\n".join(",".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)])


def first_batch(name):
    return table(name, range(FED), FED - OPEN)
