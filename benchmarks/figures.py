"""Shares and paired gains, with 95% intervals."""

import math
import statistics


def share(flags, z=1.96):
    """With Wilson's 95% interval."""
    right, n = sum(flags), len(flags)
    spread = z * math.sqrt(right * (n - right) / n + z * z / 4)
    low, high = (100 * (right + z * z / 2 + sign * spread) / (n + z * z) for sign in (-1, 1))
    return f"{right}/{n} = {100 * right / n:.1f}% ({low:.0f} to {high:.0f})"


def compare(title, pairs):
    gains = [after - before for before, after in pairs]
    if len(gains) > 1:
        mean, margin = 100 * statistics.mean(gains), 196 * statistics.stdev(gains) / math.sqrt(len(gains))
        before, after = (share(arm) for arm in zip(*pairs, strict=True))
        print(f"{title}: {before} -> {after}; gain {mean:.1f} ({mean - margin:.1f} to {mean + margin:.1f});", end=" ")
        print(f"fixed {gains.count(1)}, broken {gains.count(-1)}")
