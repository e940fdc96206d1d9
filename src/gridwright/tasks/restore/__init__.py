"""Restoring power-flow convergence with reactive controls, after RestoreBench."""
