"""The problems, objective terms and constraints that a specification can name. Importing a module registers its own."""

from gridwright.opf.catalogue import costs, frequency, markets, penalties, problems, reserves, security, uncertainty
from gridwright.opf.catalogue.entry import CATALOGUE, Constraint, Entry, Objective, Parameter, Problem, entries

__all__ = [
    "CATALOGUE",
    "Constraint",
    "Entry",
    "Objective",
    "Parameter",
    "Problem",
    "costs",
    "entries",
    "frequency",
    "markets",
    "penalties",
    "problems",
    "reserves",
    "security",
    "uncertainty",
]
