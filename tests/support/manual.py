"""Reads the manual's examples, and follows a page as its reader would.

A block after a line that is just "`path`:" is saved there. Other `sh` and `python` blocks are run. A `console` block
holds commands that need a key, a cluster or the reader's own data, and a `py` block an excerpt.
"""

import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

from support.needs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
_BLOCK = re.compile(r"(?:^`(?P<path>[\w./-]+)`:\n\s*?)?^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```$", re.M | re.S)


class Block(NamedTuple):
    path: str | None
    language: str
    text: str

    @property
    def commands(self):
        """Each as its words."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks(page):
    found = _BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [Block(each["path"], each["language"], textwrap.dedent(each["text"])) for each in found]


def follow(page, monkeypatch, gridwright, python):
    """In the working folder. `gridwright(*arguments)` gives what the command printed, and `python(code)` runs code."""
    printed = []
    for block in blocks(page):
        if block.path:
            Path(block.path).parent.mkdir(parents=True, exist_ok=True)
            Path(block.path).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            python(block.text)
        elif block.language == "sh":
            for words in block.commands:
                match words:
                    case ["cd", folder]:
                        monkeypatch.chdir(folder)
                    case ["gridwright", *arguments, ">", path]:
                        Path(path).write_text(gridwright(*arguments), encoding="utf-8")
                    case ["gridwright", *arguments]:
                        printed.append(gridwright(*arguments))
                    case ["python", script]:
                        python(Path(script).read_text(encoding="utf-8"))
                    case _:
                        raise AssertionError(f"{page.name}: {shlex.join(words)} belongs in a console block")
    return "\n".join(printed)
