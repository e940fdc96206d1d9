"""Reads a plug-in's source for slips that would otherwise show only in the middle of a paid episode."""

import ast
import builtins
import dis
from collections.abc import Collection, Iterator
from types import CodeType


def defining_line(tree: ast.Module, variable: str) -> int:
    """Of the last top-level statement that assigns the variable."""
    lines = [
        statement.lineno
        for statement in tree.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and node.id == variable and isinstance(node.ctx, ast.Store)
    ]
    return max(lines, default=1)


def undefined_name(tree: ast.Module, defined: Collection[str]) -> tuple[str, int] | None:
    """A global name that some function reads and nothing assigns, with its line."""
    steps = list(_instructions(compile(tree, "<plug-in>", "exec")))
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_NAME")}
    known = {*defined, *vars(builtins), *assigned}
    for step in steps:
        if step.opname == "LOAD_GLOBAL" and step.argval not in known and step.positions:
            return step.argval, step.positions.lineno or 1
    return None


def asked_roles(tree: ast.Module) -> Iterator[tuple[str, int, set[str] | None]]:
    """Each `context.ask("role", ...)`: the role, the line, and the variables passed, or None if they are not plain."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(owner, "ask"), [ast.Constant(str(role)), *_], keywords) if _is_episode(owner):
                names = {keyword.arg for keyword in keywords if keyword.arg}
                yield role, node.lineno, names if len(names) == len(keywords) else None


def _is_episode(node: ast.expr) -> bool:
    return ast.unparse(node).rpartition(".")[2] in ("context", "episode")


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
