"""Finds JSON in a model's prose."""

import json
import re
from typing import Any

_OPENING = re.compile(r'\{\s*"|\[\s*\{')
_MAX_FALSE_STARTS = 200  # keeps the time linear in the length of a reply that never closes a bracket


def json_values(text: str) -> list[Any]:
    """Each outermost object, or list of objects, in the text, last first: a model's final word counts."""
    decoder, values, position, false_starts = json.JSONDecoder(), [], 0, 0
    while false_starts < _MAX_FALSE_STARTS and (opening := _OPENING.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            values.append(value)
        except (ValueError, RecursionError) as error:
            # Skipping what was read keeps the pieces of a broken object from passing as answers.
            position = max(getattr(error, "pos", 0), opening.end())
            false_starts += 1
    return values[::-1]
