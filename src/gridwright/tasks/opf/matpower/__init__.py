"""The code track: reads, runs and tests MATPOWER code."""
