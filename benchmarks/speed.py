"""abstats against hand-written SQL plus tea-tasting, as whole processes, with answers compared.

    python benchmarks/speed.py DIR --peer-python PYTHON [--repeats N] [CASE ...]

With no CASE it runs the group `reference`. Each figure is written into docs/performance.md.
"""

import argparse
from pathlib import Path

import features
import memory
import reference
import scaling
import shapes
from harness import Bench

GROUPS = {own.__name__: own.CASES for own in (reference, scaling, shapes, features, memory)}
REPEATS = {"reference": 3, "scaling": 3}  # the other groups' cases are timed once


def main() -> None:
    cases = {case.__name__: (group, case) for group, own in GROUPS.items() for case in own}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where workloads are made, and kept")
    parser.add_argument("cases", nargs="*", help=", ".join(["all", *GROUPS, *cases]))
    parser.add_argument("--peer-python", required=True, help="one that has tea-tasting")
    parser.add_argument("--repeats", type=int)
    arguments = parser.parse_intermixed_args()
    wanted = arguments.cases or ["reference"]
    if unknown := set(wanted) - {"all", *GROUPS, *cases}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    bench = Bench(arguments.folder.resolve(), arguments.peer_python, 1)
    for word in wanted:
        for name, (group, case) in cases.items():
            if word in ("all", group, name):
                bench.repeats = arguments.repeats or REPEATS.get(group, 1)
                case(bench)
                bench.tidy()


if __name__ == "__main__":
    main()
