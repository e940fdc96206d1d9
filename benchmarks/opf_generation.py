"""`generate opf`: the paper's 12,000 samples, on its systems of up to 300 buses, with every core."""

import argparse
import tempfile
import time

import loky

import gridwright
from gridwright.opf.catalogue import CATALOGUE

FULL_COUNT, TARGET_MIN = 12_000, 30

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    count, max_buses = (8, 14) if parser.parse_args().quick else (FULL_COUNT, 300)
    with tempfile.TemporaryDirectory() as folder:
        started_s = time.perf_counter()
        made = gridwright.generate_opf(folder, count=count, max_buses=max_buses)
        minutes = (time.perf_counter() - started_s) / 60
    print(
        f"{sum(made.by_level.values()):,} samples on {loky.cpu_count()} cores: {minutes:.1f} min "
        f"(target: {FULL_COUNT:,} in under {TARGET_MIN} min on two cores)"
    )
    print(f"{len(made.by_system)} systems; {made.by_system.get('case300', 0)} samples on case300")
    print(f"{len(made.by_entry)} of the {len(CATALOGUE) - 1} catalogue entries other than generation_cost")
    print(f"{made.with_matpower_code:,} samples with MATPOWER code")
