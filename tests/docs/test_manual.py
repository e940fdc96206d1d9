import ast
import re
from itertools import takewhile

import pytest
from typer.main import get_command

from gridwright.cli.app import make_app
from gridwright.tasks.declaration import built_in_tasks
from support.manual import PAGES, assert_shows, blocks, follow
from support.needs import ROOT, program
from support.stock import SOURCE

# test_installed.py follows the tutorial, and checks the README's table against it.
FOLLOWED = [page for page in PAGES if page.parent != ROOT and page.name != "tutorial.md"]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.slow
@each([page for page in FOLLOWED if any(block.language in ("sh", "python") for block in blocks(page))])
def test_the_examples_run(page, cli, workspace, monkeypatch):
    def gridwright(*arguments):
        finished = cli(*arguments)
        assert finished.code == 0, f"{arguments}: {finished.err}"
        return finished.out

    if page.name in ("isolation.md", "opf-task.md"):
        program("bwrap"), program("octave")
    names = {"__name__": "example"}
    follow(page, monkeypatch, gridwright, lambda code: exec(code, names))


@each(PAGES)
def test_each_command_takes_its_options(page):
    for block in blocks(page):
        if block.language in ("python", "py"):
            ast.parse(block.text)
        for words in block.commands if block.language in ("sh", "console") else ():
            if "gridwright" in words and words[words.index("gridwright") - 1] not in ("cd", "install"):
                parse(
                    list(takewhile(lambda word: word not in ("|", ">", "&&"), words[words.index("gridwright") + 1 :]))
                )


def parse(arguments):
    command = get_command(make_app(built_in_tasks()))
    while hasattr(command, "commands") and arguments[0] != "--help":
        command, arguments = command.commands[arguments[0]], arguments[1:]
    if "--help" not in arguments:
        command.make_context("gridwright", arguments)


def test_a_wrong_option_is_noticed():
    with pytest.raises(Exception, match="--repeat-count"):
        parse(["run", "quickstart", "--repeat-count", "3"])


def anchors(text):
    """Those of a page's headings, and of the Python names that it documents."""
    headings = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"^#+ (.*)", text, re.M)]
    return headings + re.findall(r"^::: (.*)", text, re.M)


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target.read_text(encoding="utf-8")), path


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    unlisted = [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]
    assert unlisted == ["changelog.md"]  # it links to the file that this page includes


def test_the_readme_shows_the_agent_that_is_tested():
    assert SOURCE in [block.text for block in blocks(ROOT / "README.md")]


PRINTED = "episode           arm    success\n0123456789abcdef  beam   100%\nfedcba9876543210  none   50%\n"


def test_shown_output_may_be_shortened_and_have_other_ids():
    assert assert_shows("episode ...\n...\naaaaaaaabbbbbbbb none 50%", PRINTED) == {"aaaaaaaa": "fedcba98"}


@pytest.mark.parametrize("shown", ["... none 60%", "... beam 10", "... none 50%\n... beam 100%"])
def test_wrong_output_is_noticed(shown):
    with pytest.raises(AssertionError, match="the manual shows"):
        assert_shows(shown, PRINTED)
