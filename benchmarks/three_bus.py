"""The three-bus task: generating cases, and how the time to read a reply grows with its length."""

import argparse
import time
import timeit
from functools import partial

from gridwright.tasks.three_bus.corpus import draw_corpus
from gridwright.tasks.three_bus.task import load

GROWTH = 4
PIECES = [
    "3 | 0.98162 - j0.05204 | 1.00081 - j0.04593\n",
    "P1 = 4.095 pu, ",
    "1",
    "1,",
    " ",
    "_",
    "|1",
    "V2=",
    "1+j",
    "(",
]


def best_s(work: partial[object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    cases, characters = (50, 1000) if parser.parse_args().quick else (5000, 25_000)
    print("The best CPU time of three tries.")
    print(f"{cases} cases drawn and solved: {best_s(partial(draw_corpus, cases, 0, 'wide', 0)):.2f} s")
    parse = load(None, {}).parse
    for piece in PIECES:
        reply = piece * (characters // len(piece))
        short_s, long_s = (best_s(partial(parse, reply * n + ".\nReal power: 409.5 MW")) for n in (1, GROWTH))
        print(
            f"{characters} characters of {piece[:16]!r}: {1000 * short_s:.0f} ms; "
            f"{GROWTH} times as many take {long_s / short_s:.1f} times as long"
        )
