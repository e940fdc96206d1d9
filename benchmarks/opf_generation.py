"""`generate opf`: samples on the paper's systems of up to 300 buses, with every core, on the wall clock."""

import argparse
import tempfile
import time

import loky

import gridwright
from gridwright.opf.catalogue import CATALOGUE

COUNT, FULL_COUNT = 480, 12_000

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    parser.add_argument("--all", action="store_true", help=f"The paper's {FULL_COUNT:,} samples, in place of {COUNT}.")
    options = parser.parse_args()
    count, max_buses = (8, 14) if options.quick else (FULL_COUNT if options.all else COUNT, 300)
    print(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        started_s = time.perf_counter()
        made = gridwright.generate_opf(folder, count=count, max_buses=max_buses)
        seconds = time.perf_counter() - started_s
    print(f"{sum(made.by_level.values()):,} samples on {loky.cpu_count()} cores: {seconds:.0f} s")
    print(f"{len(made.by_system)} systems; {made.by_system.get('case300', 0)} samples on case300")
    print(f"{len(made.by_entry)} of the {len(CATALOGUE) - 1} catalogue entries other than generation_cost")
    print(f"{made.with_matpower_code:,} samples with MATPOWER code")
