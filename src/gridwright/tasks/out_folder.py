"""The folder that a command fills. Nothing in it is ever overwritten."""

import json
from pathlib import Path
from typing import Any

from gridwright.errors import InputError
from gridwright.files import read_json, write_whole

_OPTIONS_FILE, _CHECKPOINT_VERSION = "unfinished/options.json", 1


def require_usable(folder: Path, options: dict[str, Any] | None = None) -> None:
    """The folder must be absent, empty, or left unfinished with these options or with no work done."""
    if options is not None and (path := folder / _OPTIONS_FILE).is_file():
        has_work = any(each not in (path, path.parent) for each in folder.rglob("*"))
        if has_work and (earlier := read_json(path, dict[str, Any])) != _claim(options):
            raise InputError(
                f"{folder}: holds unfinished work with other options: {json.dumps(earlier.get('options'))}. "
                "Give those to resume it, or choose another --out."
            )
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: is in use, and nothing there is overwritten. Choose another --out.")


def make_usable(folder: Path, options: dict[str, Any] | None = None) -> None:
    require_usable(folder, options)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made ({error.strerror}). Choose another --out.") from error


def checkpoints_in(folder: Path, options: dict[str, Any]) -> Path:
    """Where work is kept until it is done."""
    make_usable(folder, options)
    path = folder / _OPTIONS_FILE
    path.parent.mkdir(exist_ok=True)
    write_whole(path, json.dumps(_claim(options)))
    return path.parent


def _claim(options: dict[str, Any]) -> dict[str, Any]:
    return {"format_version": _CHECKPOINT_VERSION, "options": options}
