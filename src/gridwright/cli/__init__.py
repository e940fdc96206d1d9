"""Argument parsing and printing, and nothing else. Commands import the API only when they run."""
