"""A wrong campaign gets exit 2 and one message, before anything is spent."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridwright
from gridwright import InputError
from gridwright.sweep.campaign import MAX_DEPTH, read_campaign, read_table

GOOD = 'graphs = ["single_agent"]\nlimit = 1\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("graphs = [", "not valid TOML"),
        ("limit = 1", "graphs: Field required"),
        ("graphs = []", "graphs: "),
        (GOOD + "repeat = 2", "Did you mean 'repeats'?"),
        (GOOD + "repeats = 0", "repeats: Input should be greater than 0"),
        (GOOD + "repeats = true", "repeats: Input should be a valid integer"),
        ('graphs = ["Greedy"]', "Did you mean 'greedy'?"),
        (GOOD + 'task = "restor"', "Did you mean 'restore'?"),
        (GOOD + 'data = "ieee181"', "Did you mean 'ieee118'?"),
        (GOOD + 'cases = ["G9999"]', "has no case 'G9999'"),
        (GOOD + 'tools = ["power_flow+rankr"]', "Did you mean 'ranker'?"),
        (GOOD + 'task = "Restore"', "Did you mean 'restore'?"),
        (GOOD + 'prompts = ["terse"]', "no variant 'terse'"),
        (GOOD + 'models = ["builtin:folower"]', "Did you mean 'builtin:follower'?"),
        (GOOD + 'models = ["gpt"]', "names no provider"),
        (GOOD + 'models = [{name = "builtin:follower", roles = {analist = "x:y"}}]', "Did you mean 'analyst'?"),
        (GOOD + '[options]\ngoal = "safe"', "goal: Input should be 'restorebench', 'stable' or 'secure'"),
        (GOOD + "REPEATS = 2", "Did you mean 'repeats'?"),
        (GOOD + 'tools = "None"', "Did you mean 'none'?"),
        (GOOD + 'tools = "feedr"\n[mcp.feeder]\ncommand = "x"', "Did you mean 'feeder'?"),
        (GOOD + 'cases = "g0001"', "Did you mean 'G0001'?"),
        (GOOD + "task = “restore”", "Use straight quotes"),
        (GOOD.replace("\n", "\r"), "LF or CRLF"),
        (f"```toml\n{GOOD}```", "Markdown fence"),
        (GOOD + "task = restore", "Put text in quotes"),
        (GOOD + 'data = "C:\\Users\\me"', "Write a path with /"),
        (GOOD + "repeats\u00a0= 2", "no-break spaces"),
        (GOOD + "seed = " + "9" * 5000, "not valid TOML"),
        (GOOD + "[limits]\ntool_calls = 2\nrepeats = 2", "Move it above"),
        (GOOD + f"tools = {['none'] * 101}\nprompts = {['default'] * 100}", "limit of 10,000 arms"),
        (GOOD + f"tools = {['none'] * 1001}\nrepeats = 10000", "limit of 10,000,000 episodes"),
        (GOOD + "[limits]\ntime = 5", "Did you mean 'time_s'?"),
    ],
    ids=lambda value: value.removeprefix(GOOD)[:30],
)
def test_a_wrong_campaign(cli, workspace, tmp_path, text, message):
    done = cli("run", workspace("mine.toml", text))
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert "mine.toml" in done.err
    assert message in done.err
    assert not (tmp_path / "runs").exists()


def test_a_campaign_as_windows_saves_it_is_the_same(tmp_path):
    text = '# Größe\ngraphs = "greedy"\n\nrepeats = 2  # twice\n'
    (tmp_path / "a.toml").write_bytes(text.encode())
    clean = read_campaign(tmp_path / "a.toml")
    (tmp_path / "a.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_campaign(tmp_path / "a.toml") == clean
    assert (clean.graphs, clean.repeats) == (("greedy",), 2)


def test_naming_one_of_the_files_models_keeps_its_settings(workspace):
    campaign = read_campaign(workspace("a.toml", GOOD + 'models = [{name = "a:b", temperature = 0.5}, "c:d"]'))
    assert [(m.name, m.temperature) for m in campaign.overridden(models=["a:b", "e:f"]).models] == [
        ("a:b", 0.5),
        ("e:f", None),
    ]


@pytest.mark.parametrize(
    ("start", "unit", "count", "message"),
    [
        ("", "# comment\n", 200_000, "limit of 1 MB"),
        ("a = ", "[", 500_000, "limit of 32 levels"),
        ("a = ", "{b = ", 100_000, "limit of 32 levels"),
        ("", "a.", 400_000, "limit of 32 levels"),
        ("[", '"a b" . ', 100_000, "limit of 32 levels"),
        ('a = """', '\\"""\n', 100_000, "not valid TOML"),
        ("a = ", '"\\', 400_000, "not valid TOML"),
    ],
)
def test_a_huge_or_deep_campaign_is_refused_quickly(workspace, start, unit, count, message):
    path, started_s = workspace("a.toml", start + unit * count), time.thread_time()
    with pytest.raises(InputError, match=message):
        read_campaign(path)
    assert time.thread_time() - started_s < 2


AWKWARD_TEXT = st.lists(st.sampled_from(["[" * 40, "." * 40, "]" * 40, *"{\"'#\\=, é", '"""']), max_size=8).map("".join)


@given(text=AWKWARD_TEXT, depth=st.integers(MAX_DEPTH - 1, MAX_DEPTH + 1))
def test_only_real_nesting_counts_whatever_the_strings_and_comments_hold(tmp_path_factory, text, depth):
    path, quoted, literal = tmp_path_factory.getbasetemp() / "a.toml", json.dumps(text), text.replace("'", "")
    lines = [f"# {text}", f"a = {quoted}", f'b = ""{quoted}""', f"c = '{literal}'", f"d = {'[' * depth}{']' * depth}"]
    path.write_text("\n".join(lines), encoding="utf-8")
    if depth > MAX_DEPTH:
        with pytest.raises(InputError, match="nested"):
            read_table(path)
    else:
        assert [read_table(path)[key] for key in "abc"] == [text, text, literal]


def test_any_file_name_gives_a_usable_run_name(workspace):
    assert read_campaign(workspace("Größe, v2 & more.TOML", GOOD)).name == "Größe-v2-more"


@pytest.mark.parametrize("folders", [("study", "."), ("study", "study/runs"), ("study/runs/campaigns", "study")])
def test_a_workspaces_campaign_is_one_run_whichever_folder_it_is_started_from(folders, workspace, monkeypatch):
    path = workspace("study/runs/campaigns/mine.toml", 'task = "three_bus"\ngraphs = ["oracle"]\nlimit = 1')
    top, pending = path.parents[3], []
    for folder in folders:
        monkeypatch.chdir(top / folder)
        pending.append(gridwright.dry_run(path).pending)
        gridwright.run(path)
    monkeypatch.chdir(path.parent)
    assert len(list(gridwright.episodes("mine"))) == 1
    assert (pending, list(top.rglob("run.sqlite"))) == ([1, 0], [top / "study/runs/results/mine/run.sqlite"])


def test_a_new_run_from_outside_its_workspace_is_stored_in_the_working_folder(workspace, tmp_path):
    path = workspace("study/runs/campaigns/mine.toml", 'task = "three_bus"\ngraphs = ["oracle"]\nlimit = 1')
    assert gridwright.run(path).folder.resolve() == tmp_path / "runs/results/mine"


def test_a_file_in_the_wrong_folder_is_told_where_to_go(cli, workspace, tmp_path):
    workspace("mine.toml", GOOD)
    assert f"Your own go in {tmp_path / 'runs/campaigns'}." in cli("run", "mine").err
    assert f"mine: there is no such run in {tmp_path}." in cli("report", "mine").err
