"""Optimal power flow: cases, the typed specification, the catalogue of forms, and the solvers."""
