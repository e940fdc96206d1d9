"""Parses a campaign file's TOML, within limits that are checked before the parser sees it."""

import re
import tomllib
from itertools import accumulate
from pathlib import Path
from typing import Any

from gridwright.errors import InputError
from gridwright.files import read_text

MAX_SIZE_MB = 1
MAX_DEPTH = 32

# Each alternative also ends at the end of its line or of the text, so one that is never closed is not scanned twice.
_STRINGS_AND_COMMENTS = re.compile(
    r'"""(?:\\.|.)*?(?:"{3,5}|\Z)'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"(?:\\[^\n]|[^"\n])*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*",
    re.DOTALL,
)
_LINE = re.compile(r"\(at line (\d+)")
_CURES = {
    r"\r.": "Save it with LF or CRLF line endings.",
    r"^```": "Remove the Markdown fence around it.",
    "[“”‘’„]": 'Use straight quotes (").',  # noqa: RUF001
    "\u00a0": "Replace its no-break spaces with plain ones.",
    r"\\": "Write a path with / or in 'single quotes'.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"^[^\"']*=[\s\[]*(?!true|false)[^\W\d]": "Put text in quotes.",
}


def read_table(path: Path) -> dict[str, Any]:
    if path.is_file() and path.stat().st_size > MAX_SIZE_MB * 2**20:
        raise InputError(f"{path}: larger than a campaign's limit of {MAX_SIZE_MB} MB.")
    text = read_text(path)
    if _depth(text) > MAX_DEPTH:
        raise InputError(f"{path}: nested more deeply than a campaign's limit of {MAX_DEPTH} levels.")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        # The line itself is not shown, as it could hold a key.
        line = text.split("\n")[int(at[1]) - 1] if (at := _LINE.search(str(error))) else ""
        cure = next((cure for sign, cure in _CURES.items() if re.search(sign, line[:1000])), "")
        raise InputError(f"{path}: not valid TOML: {error}. {cure}".strip()) from error


def _depth(text: str) -> int:
    """Of brackets, or of a dotted key, on which the parser's time grows with the square."""
    bare = _STRINGS_AND_COMMENTS.sub("", text)
    brackets = accumulate(1 if each in "[{" else -1 for each in re.findall(r"[][{}]", bare))
    return max(*brackets, *(part.count(".") + 1 for part in re.split(r"[\n=,]", bare)), 0)
