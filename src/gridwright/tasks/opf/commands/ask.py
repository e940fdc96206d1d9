"""`opf --ask`."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain_core.language_models import BaseChatModel

from gridwright.api.run import run
from gridwright.api.show import export
from gridwright.errors import InputError, StoppedEarlyError
from gridwright.sweep.campaign import Campaign
from gridwright.tasks.records import UNSCORED

MAX_CHARACTERS = 20_000


def ask_opf(
    request: str, *, model: str, data: str | Path | None = None, chat_models: Mapping[str, BaseChatModel] | None = None
) -> dict[str, Any]:
    """Have a model turn a request in words into an OPF specification. It works alone, with the `opf` tools.

    Args:
        request: What to solve, in up to 20,000 characters. Name the case and each element.
        model: The model, as `provider:model`.
        data: A folder of case files, or a copy of ProOPF's repository.
        chat_models: As for `run`.

    Returns:
        The specification, as a dict that `solve_opf` takes. Read it, as the model may have misunderstood.

    Raises:
        InputError: The model made no usable specification.
        StoppedEarlyError: The provider failed.
    """
    if not 0 < len(request.strip()) <= MAX_CHARACTERS:
        raise InputError(f"--ask: the request must have between 1 and {MAX_CHARACTERS:,} characters.")
    campaign = Campaign(name="ask", task="opf", graphs=("single_agent",), tools=("opf",))
    with TemporaryDirectory() as folder:
        given: dict[str, Any] = {"options": {"request": request}, "models": [model], "data": data}
        try:
            stopped = run(campaign.overridden(**given), out=folder, chat_models=chat_models).stopped
        except InputError as error:
            raise InputError(str(error).removeprefix(f"campaign {campaign.name}: ")) from error
        episodes = list(export(folder))
    if not episodes or episodes[0]["status"] in UNSCORED:
        raise StoppedEarlyError(stopped or episodes[0]["ending"])
    (episode,) = episodes
    if not episode["success"]:
        why = episode["steps"][-1]["detail"] if episode["steps"] else episode["ending"]
        raise InputError(
            f"--ask: {model} made no usable specification of the request: {why.rstrip('.')}. "
            "Name the case and each element in it, or try another model."
        )
    specification: dict[str, Any] = episode["steps"][-1]["proposal"]
    return specification
