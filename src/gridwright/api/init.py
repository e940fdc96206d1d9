"""`init`: writes a starter workspace."""

from pathlib import Path

from gridwright.files import file_errors, user_path
from gridwright.workspace.finder import PACKAGE

_STARTER = PACKAGE / "workspace" / "starter"


def init(folder: str | Path = ".") -> list[Path]:
    """Write a small working workspace: a tool set, a role, a graph, a task and campaigns. No file is overwritten.

    Args:
        folder: Where to write it. It is made if need be.

    Returns:
        The files that were written.

    Raises:
        InputError: A file cannot be written.
    """
    root = user_path(folder)
    sources = [path for path in sorted(_STARTER.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    written = []
    for source in sources:
        target = root / source.relative_to(_STARTER)
        with file_errors(target, cure="Choose another folder."):
            if not (target.exists() or target.is_symlink()):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read_bytes())
                written.append(target)
    return written
