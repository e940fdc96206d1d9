"""The optional parts of an install."""

from importlib.util import find_spec

from gridwright.errors import InputError


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this needs the {extra} extra. In Gridwright's folder, run: uv pip install '.[{extra}]'")
