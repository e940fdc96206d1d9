"""Finds tasks, roles, graphs, tool sets, prompts and models by name."""
