"""Errors by cluster, as docs/methods.md defines them: delete each cluster, and start again."""

import math
from collections import defaultdict

import numpy as np

from tests.engine.oracle.statistics import is_sound, unadjusted
from tests.engine.oracle.strata import ADJUSTED, ANY


def compare(metric, control, observed, cluster_of):
    """Each variant's row. Of CUPED, only `classic` on means and rates is worked out."""
    after = defaultdict(list)
    for one in observed:
        after[one.unit.variant].append(one.after)
    if not all(is_sound(value) for one in observed for value in (*one.after, *one.before)):
        return {v: {"units": len(arm), "status": {"invalid_values"}} for v, arm in after.items()}
    rows = unadjusted(metric, after, control)
    for row in rows.values():
        row.pop("raw_effect_se", None)
        row |= {"status": ANY, "unchecked": ADJUSTED}
    if metric["type"] == "quantile" or any(row["mean"] is None for row in rows.values()):
        return rows

    names, arm = np.unique([one.unit.variant for one in observed], return_inverse=True)
    cluster = np.unique([cluster_of(one.unit) for one in observed], return_inverse=True)[1]
    y, size = np.array([one.after for one in observed], float).reshape(-1, 2).T
    shares = np.zeros((cluster.max(initial=0) + 1, len(names)))
    np.add.at(shares, (cluster, arm), size / np.bincount(arm, size)[arm])
    members = (shares != 0) & (abs(shares) >= 0.1 * abs(shares).max(1, keepdims=True, initial=0))
    counts = dict(zip(names, members.sum(0).tolist(), strict=True))
    for name, row in rows.items():
        row["clusters"] = counts[name]
        if min(counts[name], counts.get(control, 0)) < 5:
            row["status"] = ANY - {"ok"}
    if control not in rows or min(counts.values()) < 2:
        return rows

    def fill(statistic, mean, effect, se):
        whole = statistic(cluster >= 0)
        moves = np.array([statistic(cluster != one) for one in np.unique(cluster)]) - whole
        base = list(names).index(control)
        for at, name in enumerate(names):
            rows[name][mean] = whole[at]
            if at != base:
                rows[name][effect] = whole[at] - whole[base]
                rows[name][se] = math.hypot(*(moves[:, at] - moves[:, base]))

    def ratios(kept):
        return np.bincount(arm[kept], y[kept]) / np.bincount(arm[kept], size[kept])

    fill(ratios, "mean", "raw_effect", "raw_effect_se")
    x = np.array([one.before[0] for one in observed if one.before])
    cell = np.unique(cluster * len(names) + arm, return_inverse=True)[1]
    is_classic = len(x) and not observed[0].further and metric["type"] != "ratio"
    if is_classic and members.any(1).sum() - len(names) >= 8 and len(set(cluster[x != 0])) > 2:
        before = (np.bincount(cell, x) / np.bincount(cell))[cell]

        def adjusted(kept):
            arms, slopes, weights = [kept & (arm == at) for at in range(len(names))], [], []
            for at, own in enumerate(arms):
                if before[own].std() > 1e-6 * before.std():
                    slopes.append(np.polyfit(before[own] - before[own].mean(), y[own], 1)[0])
                    clusters = members[np.unique(cluster[kept]), at].sum()
                    weights.append(before[own].std() * math.sqrt(own.sum() * clusters))
            adjusted = y - np.average(slopes, weights=weights) * (before - before[kept].mean())
            return np.array([adjusted[own].mean() for own in arms])

        fill(adjusted, "adjusted_mean", "effect", "effect_se")
        for row in rows.values():
            row["unchecked"] = {"theta"}
    return rows
