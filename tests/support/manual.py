"""Reads the manual's examples, and follows a page as its reader would.

docs/contributing.md says which kinds of block are saved, run or compared.
"""

import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

from support.needs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
_BLOCK = re.compile(
    r"(?:^`(?P<path>[\w./-]+)`:\n\s*?|^(?P<output><!-- output -->)\n)?^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.M | re.S,
)
_EPISODE_ID = re.compile(r"\b(?:[0-9a-f]{8}){1,2}\b")


class Block(NamedTuple):
    path: str | None
    language: str
    text: str
    is_output: bool

    @property
    def commands(self):
        """Each as its words."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks(page):
    found = _BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [
        Block(each["path"], each["language"], textwrap.dedent(each["text"]), bool(each["output"])) for each in found
    ]


def assert_shows(shown, printed):
    """Each line of `shown` must be in `printed`, in order. Gives the real episode id for each one that is shown.

    Spacing does not count, and `...` stands for any text. An id depends on the libraries' versions, so it matches any.
    """
    lines, real_ids = iter(" ".join(line.split()) for line in printed.splitlines()), {}
    for line in (" ".join(each.split()) for each in shown.splitlines()):
        if line not in ("", "..."):
            pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
            pattern = _EPISODE_ID.sub(lambda found: f"([0-9a-f]{{{len(found[0])}}})", pattern)
            match = next(filter(None, (re.fullmatch(pattern, each) for each in lines)), None)
            assert match, f"the manual shows\n{line}\nbut the output is\n{printed}"
            real_ids |= {
                ours[:8]: real[:8] for ours, real in zip(_EPISODE_ID.findall(line), match.groups(), strict=True)
            }
    return real_ids


def follow(page, monkeypatch, gridwright, python):
    """In the working folder. `gridwright(*arguments)` gives what the command printed, and `python(code)` runs code.

    Gives what the last `sh` block printed.
    """
    printed, real_ids = "", {}
    for block in blocks(page):
        if block.path:
            Path(block.path).parent.mkdir(parents=True, exist_ok=True)
            Path(block.path).write_text(block.text, encoding="utf-8")
        elif block.is_output:
            real_ids |= assert_shows(block.text, printed)
        elif block.language == "python":
            python(block.text)
        elif block.language == "sh":
            printed = ""
            for words in block.commands:
                match [real_ids.get(word, word) for word in words]:
                    case ["cd", folder]:
                        monkeypatch.chdir(folder)
                    case ["gridwright", *arguments, ">", path]:
                        Path(path).write_text(gridwright(*arguments), encoding="utf-8")
                    case ["gridwright", *arguments]:
                        printed += gridwright(*arguments)
                    case ["python", script]:
                        python(Path(script).read_text(encoding="utf-8"))
                    case _:
                        raise AssertionError(f"{page.name}: {shlex.join(words)} belongs in a console block")
    return printed
