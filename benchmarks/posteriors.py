"""Time `summarise` against the bayesian-testing package, and check that the two agree.

    python benchmarks/posteriors.py [COUNTS.csv]

The file has a row for each arm, with the Upworthy Research Archive's columns
clickability_test_id, impressions and clicks. Without one, seeded tests of similar shape are used.
Times are CPU seconds of this process, and each side's includes arranging its own input.
"""

import argparse
import csv
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from bayesian_testing.experiments import BinaryDataTest

from abstats.stats.distributions import Floats
from abstats.stats.posterior import Beta, summarise

Counts = list[list[tuple[int, int]]]  # units and successes, for each arm of each test

PEER_DRAWS = 20_000  # the package's default
PEER_ROUNDING = 1e-7
# Wide enough that tens of thousands of sampled values all fall inside.
STANDARD_ERRORS = 6


def read_counts(path: Path) -> Counts:
    tests = defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            tests[row["clickability_test_id"]].append((int(row["impressions"]), int(row["clicks"])))
    return [arms for arms in tests.values() if len(arms) > 1]


def synthetic_counts(tests: int = 4873) -> Counts:
    rng = np.random.default_rng(0)
    counts = []
    for arms in 2 + rng.binomial(12, 0.22, tests):
        units = rng.poisson(rng.lognormal(8.1, 0.4), arms)
        rates = rng.lognormal(-4.4, 0.6) * rng.lognormal(0, 0.3, arms)
        counts.append(list(zip(units.tolist(), rng.binomial(units, rates).tolist(), strict=True)))
    return counts


def pad(counts: Counts) -> Floats:
    """Units and successes, as [2, tests, arms]."""
    padded = np.full((len(counts), max(map(len, counts)), 2), np.nan)
    for row, arms in zip(padded, counts, strict=True):
        row[: len(arms)] = arms
    return np.moveaxis(padded, -1, 0)


def posteriors(counts: Counts) -> Beta:
    units, successes = pad(counts)
    return Beta(1 + successes, 1 + units - successes)


def run_abstats(counts: Counts) -> Floats:
    arms = posteriors(counts)
    result = summarise(arms, np.ones(arms.a.shape, bool), np.zeros(len(counts), bool))
    present = arms.is_present()
    return np.stack([result["chance_to_be_best"][present], result["expected_loss"][present]])


def run_peer(counts: Counts) -> Floats:
    rows = []
    for seed, arms in enumerate(counts):
        test = BinaryDataTest()
        for name, (units, successes) in enumerate(arms):
            test.add_variant_data_agg(str(name), units, successes, a_prior=1, b_prior=1)
        rows += [(arm["prob_being_best"], arm["expected_loss"]) for arm in test.evaluate(seed=seed)]
    return np.array(rows).T


def sampling_error(counts: Counts, chance: Floats) -> Floats:
    """Upper bounds on the standard errors of the sampled chances and losses."""
    arms = posteriors(counts)
    variance = arms.mean() * (1 - arms.mean()) / (arms.a + arms.b + 1)
    # Efron-Stein: a draw's loss varies by no more than the sum of the arms' variances.
    total = np.broadcast_to(np.nansum(variance, axis=1, keepdims=True), variance.shape)
    # A few draws' worth is added because counts near zero are not normal.
    binomial = chance * (1 - chance) + 2 / PEER_DRAWS
    return np.sqrt(np.stack([binomial, total[arms.is_present()]]) / PEER_DRAWS) + PEER_ROUNDING


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("counts", nargs="?", type=Path)
    path = parser.parse_args().counts
    counts = read_counts(path) if path else synthetic_counts()
    print(f"{len(counts):,} tests, {sum(map(len, counts)):,} arms")

    start = time.process_time()
    ours = run_abstats(counts)
    our_seconds = time.process_time() - start
    theirs = run_peer(counts)
    their_seconds = time.process_time() - start - our_seconds
    print(f"abstats           {our_seconds:8.3f} s")
    print(f"bayesian-testing  {their_seconds:8.3f} s")
    print(f"ratio             {their_seconds / our_seconds:8.0f} x")

    gaps = np.abs(ours - theirs)
    errors = (gaps / sampling_error(counts, ours[0])).max(axis=1)
    for name, gap, error in zip(("chance to be best", "expected loss"), gaps, errors, strict=True):
        print(f"{name}: largest gap {gap.max():.2g}, at most {error:.1f} standard errors")
    if not (errors < STANDARD_ERRORS).all():
        sys.exit("The results differ by more than sampling error.")


if __name__ == "__main__":
    main()
