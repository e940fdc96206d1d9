"""A wrong campaign gets exit 2 and one message, before anything is spent."""

import pytest

from gridwright.sweep.campaign import read_campaign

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
        (GOOD + 'tools = ["ranker+sampled_ranker"]', "two tools named rank_maneuvers"),
        (GOOD + 'prompts = ["terse"]', "no variant 'terse'"),
        (GOOD + 'models = ["builtin:folower"]', "Did you mean 'builtin:follower'?"),
        (GOOD + 'models = ["gpt"]', "names no provider"),
        (GOOD + 'models = [{name = "builtin:follower", roles = {analist = "x:y"}}]', "Did you mean 'analyst'?"),
        (GOOD + '[options]\ngoal = "safe"', "goal: Input should be 'restorebench', 'stable' or 'secure'"),
        (GOOD + "[limits]\ntime = 5", "Did you mean 'time_s'?"),
    ],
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
