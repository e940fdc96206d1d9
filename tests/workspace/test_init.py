import pytest

import gridwright


@pytest.mark.slow
def test_init_writes_a_workspace_that_runs(cli, workspace, tmp_path):
    assert cli("init", "my study").out.endswith("cd 'my study' && gridwright run first\n")
    result = gridwright.run("my study/runs/campaigns/first.toml", limit=1)
    assert {(each.arm.graph, each.arm.tools, each.scored) for each in result.arms} == {
        (graph, tools, 1)
        for graph in ("single_agent", "second_opinion")
        for tools in ("power_flow", "power_flow+weak_spots")
    }


def test_init_keeps_what_is_there(cli, workspace):
    mine = workspace("tools/weak_spots.py", "# mine")
    written = cli("init", "--json").json["written"]
    assert (mine.read_text(), "tools/weak_spots.py" in written, "agents/checker.py" in written) == (
        "# mine",
        False,
        True,
    )
    assert cli("init", "--json").json == {"written": []}


def test_init_into_a_file_is_refused(cli, workspace):
    done = cli("init", workspace("notes.txt", "kept"))
    assert (done.code, "cannot be written" in done.err) == (2, True)
