"""`list`."""

from pathlib import Path

from gridwright.workspace.finder import FOLLOWER, ORACLE, Workspace, corpus_names, task_names


def list_names() -> dict[str, list[str]]:
    """What a campaign or the command line can name, here. No workspace file is run."""
    workspace = Workspace(Path.cwd())
    return {
        "campaigns": sorted(workspace.paths("campaign")),
        "tasks": task_names(),
        "corpora": corpus_names(),
        "graphs": sorted([*workspace.paths("graph"), ORACLE]),
        "roles": sorted(workspace.paths("role")),
        "tools": sorted(workspace.paths("tool set")),
        "models": [FOLLOWER],
    }
