"""Run every benchmark, or those named, and print a Markdown table of ratios."""

import importlib
import pkgutil
import sys

import benchmarks


def duration(seconds):
    for unit, scale in {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}.items():
        if seconds >= scale or unit == "ns":
            return f"{seconds / scale:.3g} {unit}"


def megabytes(count):
    return f"{count / 1e6:,.0f} MB"


def times(value):
    return f"{value:,.0f}×" if value >= 100 else f"{value:.3g}×"


names = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
print("| Work | Ours | Beside | Its time | Ratio | Target | Met |\n|---|--:|---|--:|--:|--:|---|")
for name in names:
    if name.startswith("_"):
        continue
    for ratio in getattr(importlib.import_module(f"benchmarks.{name}"), "measure", tuple)():
        sense = f"the {ratio.quantity}" if ratio.at_most else "faster"
        spelt = duration if ratio.quantity == "time" else megabytes
        cells = [ratio.work, spelt(ratio.ours), ratio.peer, spelt(ratio.theirs)]
        cells += [f"{times(ratio.value)} {sense}", "", ""]
        if ratio.target is not None:
            cells[-2:] = (
                f"{'≥≤'[ratio.at_most]} {times(ratio.target)}",
                "yes" if ratio.is_met else "**no**",
            )
        print(f"| {' | '.join(cells)} |", flush=True)
