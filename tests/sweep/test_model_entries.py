"""A model entry that cannot work is refused, with its cure, before anything is spent."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridwright.episode.redaction import redacted

CLAUDE = "name = 'anthropic:claude-haiku-4-5'"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("name = 'gpt-5.6-sol'", "names no provider"),
        ("name = 'antropic:claude-haiku-4-5'", "Did you mean 'anthropic'?"),
        ("name = 'openai:m', reasoning = 2000", "take an effort"),
        ("name = 'openai:gpt-5.6-sol', temperature = 0.2", "samples only at 1"),
        ("name = 'openai:m', base_url = 'localhost:8000'", "must be like http://"),
        (f"{CLAUDE}, reasoning = 'high', temperature = 0", "only at a temperature of 1"),
        (f"{CLAUDE}, reasoning = 'high', max_tokens = 500", "leaves no room"),
        (f"{CLAUDE}, api_key = 'my-own-secret'", "does not belong in a campaign"),
        (f"{CLAUDE}, api_key_env = 'my-own-secret'", "and not the key"),
        (f"{CLAUDE}, price_usd_per_mtok = {{ input = -1, output = 1 }}", "price_usd_per_mtok.input"),
    ],
)
def test_a_bad_entry(cli, workspace, entry, message):
    workspace("mine.toml", f"graphs = ['chatbot']\nmodels = [{{ {entry} }}]")
    done = cli("run", "mine.toml", "--dry-run")
    assert (done.code, done.out) == (2, "")
    assert "mine.toml" in done.err
    assert message in done.err
    assert "my-own-secret" not in done.err
    assert not Path("runs").exists()


def test_a_missing_extra_gives_the_install_command(cli, workspace, monkeypatch):
    monkeypatch.setattr("gridwright.extras.find_spec", lambda _: None)
    done = cli("run", "quickstart", "--model", "google_genai:gemini-2.5-flash", "--dry-run")
    assert (done.code, "pip install '.[gemini]'" in done.err) == (2, True)


@given(st.text("ABCXYZ019-_/+=", min_size=8), st.lists(st.text(), min_size=2, max_size=4))
def test_no_secret_survives_redaction(secret, surroundings):
    assert secret not in redacted(secret.join(surroundings), [secret])
