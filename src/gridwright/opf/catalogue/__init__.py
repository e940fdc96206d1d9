"""The problems, objective terms and constraints that a specification can name. Importing a module registers its own."""

from . import costs, frequency, markets, penalties, problems, reserves, security, uncertainty  # noqa: F401
from .entry import CATALOGUE, Constraint, Entry, Objective, Problem, entries

__all__ = ["CATALOGUE", "Constraint", "Entry", "Objective", "Problem", "entries"]
