"""`list`: the names that can be used in this workspace."""

from pathlib import Path

from gridwright.workspace.finder import FOLLOWER, Workspace, corpus_names


def list_names() -> dict[str, list[str]]:
    """List the names that a campaign can use in the working folder. No workspace file is run.

    Returns:
        The names under `campaigns`, `tasks`, `corpora`, `graphs`, `roles`, `tools` and `models`.
    """
    workspace = Workspace(Path.cwd())
    return {
        "campaigns": workspace.names("campaign"),
        "tasks": workspace.names("task"),
        "corpora": corpus_names(),
        "graphs": workspace.names("graph"),
        "roles": workspace.names("role"),
        "tools": workspace.names("tool set"),
        "models": [FOLLOWER],
    }
