"""Prints what was measured, with its spread."""

import math
import statistics


def median_interval(values):
    """Holds the median at least 95% of the time, whatever the distribution; under 6, the range."""
    ordered, n = sorted(values), len(values)
    skip = 0
    while sum(math.comb(n, k) for k in range(skip + 2)) / 2**n <= 0.025:
        skip += 1
    return ordered[skip], ordered[n - 1 - skip]


def show(label, values, unit="", digits=2):
    low, high = median_interval(values)
    spread = f"[{low:.{digits}f}, {high:.{digits}f}]" if len(values) > 1 else ""
    print(f"  {label:<52}{statistics.median(values):9.{digits}f}{unit:<4}{spread}", flush=True)


def show_ratio(label, numerators, denominators, digits=2):
    """The lists are by round. A peer's cost that noise has made negative is beaten by nothing."""
    ratios = [a / b if b > 0 else math.inf for a, b in zip(numerators, denominators)]
    show(label, ratios, "×", digits)
