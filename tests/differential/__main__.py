"""The command: play a range of seeds, print what disagrees, then what was covered and left out."""

import argparse
import logging
import sys
import time
from collections import Counter

from .comparison import play_seed
from .differences import RULES
from .features import features_of
from .shrinking import reproduction, shrink


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5000, help="how many seeds to play")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, default=3, help="how many disagreements to shrink and print")
    options = parser.parse_args()
    # LangGraph's workers log a traceback when they outlive a failed step.
    logging.getLogger("concurrent.futures").disabled = True

    ending_rules, ended_early = {*RULES["last"], *RULES["cut"]}, 0
    began, operations, features, left_out, disagreeing = time.monotonic(), 0, Counter(), Counter(), []
    for seed in range(options.start, options.start + options.seeds):
        verdict = play_seed(seed)
        operations += len(verdict.turns)
        features.update(features_of(verdict))
        left_out.update(verdict.left_out)
        ended_early += bool(verdict.left_out & ending_rules)
        if verdict.disagreement:
            disagreeing.append(seed)
            if len(disagreeing) <= options.show:
                print(f"# Seed {seed} disagrees.\n{reproduction(shrink(verdict))}\n", flush=True)

    print("Cases with each feature")
    for name, count in sorted(features.items()):
        print(f"{count:7}  {name}")
    print(f"\nCases with each documented difference (`last` and `cut` ended {ended_early} cases)")
    for kind, rules in RULES.items():
        for rule in rules:
            print(f"{left_out[rule]:7}  {kind:4}  {rule.__name__}")
    agreeing, seconds = options.seeds - len(disagreeing), time.monotonic() - began
    print(f"\n{agreeing} of {options.seeds} seeds agree, over {operations} operations, in {seconds:.0f} s.")
    if disagreeing:
        sys.exit(f"These disagree: {disagreeing}")


if __name__ == "__main__":
    main()
