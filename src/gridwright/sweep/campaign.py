"""A campaign says which graphs, models, tools and prompts to run on which cases. It is read from TOML."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from gridwright.episode.parts import Graph, Role, ToolSet
from gridwright.errors import InputError
from gridwright.files import Settings, read_text, user_path, validated
from gridwright.llm.dispatch import DEFAULT_OUTAGE_S
from gridwright.llm.meter import Limits
from gridwright.llm.spec import ModelSpec
from gridwright.sweep.axes import Sweep, read_sweep
from gridwright.toolsets.mcp_settings import McpServer
from gridwright.workspace.finder import FOLLOWER, NO_TOOLS, Kind, Workspace, corpus_names

MAX_REPEATS = 10_000
_NAME = r"\w[\w .+()-]*"

_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Names = Annotated[tuple[str, ...], _ONE_OR_MANY, Field(min_length=1)]
_PARTS: dict[str, tuple[Kind, type]] = {
    "graphs": ("graph", Graph),
    "tools": ("tool set", ToolSet),
    "roles": ("role", Role),
}
MAX_SIZE_MB = 1
MAX_DEPTH = 32

# Each alternative also ends at the end of its line or of the text, so one that is never closed is not scanned twice.
_STRINGS_AND_COMMENTS = re.compile(
    r'"""(?:\\.|.)*?(?:"{3,5}|\Z)'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"(?:\\[^\n]|[^"\n])*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*",
    re.DOTALL,
)
_LINE = re.compile(r"\(at line (\d+)")
_CURES = {
    r"\r.": "Save it with LF or CRLF line endings.",
    r"^```": "Remove the Markdown fence around it.",
    "[“”‘’„]": 'Use straight quotes (").',  # noqa: RUF001
    "\u00a0": "Replace its no-break spaces with plain ones.",
    r"\\": "Write a path with / or in 'single quotes'.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"^[^\"']*=[\s\[]*(?!true|false)[^\W\d]": "Put text in quotes.",
}


class Campaign(Settings):
    """An experiment: a task, its cases and the arms to compare.

    It takes the keys of a campaign file as keywords, as in `Campaign(task="three_bus", graphs=["chatbot"])`. Only
    `graphs` is required. As in `run`, the keys `graphs`, `tools` and `roles` also take objects, and `prompts` takes
    text. A wrong key or value raises pydantic's `ValidationError`.
    """

    name: str = Field("campaign", pattern=f"^{_NAME}$")  # it names the results folder
    description: str = ""
    task: str = "restore"
    data: str | None = None
    needs_data: str | None = None  # what `--data` must name, in a campaign that has no data of its own
    cases: Names | None = None
    limit: int | None = Field(None, gt=0, strict=True)
    options: dict[str, Any] = {}  # the task's own
    graphs: Names
    models: Annotated[tuple[ModelSpec, ...], _ONE_OR_MANY, Field(min_length=1)] = (ModelSpec(name=FOLLOWER),)
    tools: Names = (NO_TOOLS,)  # each entry is an arm; "a+b" holds both sets
    mcp: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], McpServer] = {}  # tool sets, by name
    prompts: Names = ("default",)
    repeats: int = Field(1, gt=0, le=MAX_REPEATS, strict=True)
    seed: int = 0
    concurrency: int | None = Field(None, gt=0, le=4096, strict=True)
    max_cost_usd: float | None = Field(None, ge=0)  # for the whole run, over all its starts
    outage_s: float = Field(DEFAULT_OUTAGE_S, gt=0)
    limits: Limits = Limits()
    params: dict[str, Any] = {}  # for each graph that declares them
    sweep: Annotated[Sweep, BeforeValidator(read_sweep)] = {}
    # These two are filled from `prompts`, `graphs`, `tools` and `roles`, where those hold more than names.
    prompt_texts: dict[str, str | dict[str, str]] = {}
    objects: dict[Kind, dict[str, Any]] = Field({}, exclude=True, repr=False)

    @model_validator(mode="wrap")
    @classmethod
    def _name_objects(cls, data: Any, validate: Any) -> Any:
        """Leaves only names in the lists, and keeps what each name stands for beside them."""
        if not isinstance(data, dict):
            return validate(data)
        data = dict(data)
        for key, (kind, part_type) in _PARTS.items():
            if key in data:
                data[key], named = _names_and_objects(key, data[key], part_type)
                if named:
                    objects = data.get("objects", {})
                    data["objects"] = objects | {kind: objects.get(kind, {}) | named}
        if (roles := data.pop("roles", None)) and not data.get("objects", {}).get("role"):
            raise ValueError(f"roles: must give each Role by its name, not {roles!r}. A model's roles go in `models`.")
        if "prompts" in data:
            data["prompts"], texts = _names_and_objects("prompts", data["prompts"], str | dict)
            data["prompt_texts"] = data.get("prompt_texts", {}) | texts
        return validate(data)

    def overridden(self, *, goal: str | None = None, **overrides: Any) -> "Campaign":
        """A copy with each given value in place of the file's."""
        values = dict(self) | {key: value for key, value in overrides.items() if value not in (None, [], ())}
        if overrides.get("data") is not None:
            data = str(overrides["data"])
            # In full, so that the run can be verified from any folder.
            is_path = data not in corpus_names() and user_path(data).exists()
            values["data"] = str(user_path(data).resolve()) if is_path else data
            if overrides.get("cases") is None and self.data is not None:
                values["cases"] = None  # they named cases of the data that was replaced
        if goal is not None:
            values["options"] = values["options"] | {"goal": goal}
        # A setting that is given here holds, so the file's axis for it keeps only that value.
        given = {group: dict(overrides.get(group) or {}) for group in ("options", "params", "limits")}
        given["options"] |= {} if goal is None else {"goal": goal}
        fixed = {f"{group}.{key}": [value] for group, table in given.items() for key, value in table.items()}
        if overrides.get("sweep") is None:
            values["sweep"] = {name: fixed.get(name, its_values) for name, its_values in self.sweep.items()}
        # Naming one of the file's models picks it, with its settings.
        known = {name: spec for spec in reversed(self.models) for name in (spec.name, spec.label)}
        if isinstance(values["models"], list | tuple):
            values["models"] = [known.get(each, each) if isinstance(each, str) else each for each in values["models"]]
        return validated(values, Campaign, "Options")


def _names_and_objects(key: str, given: Any, part_type: Any) -> tuple[Any, dict[str, Any]]:
    """Splits a list of names, objects and tables of named objects. Any of the three may also stand alone."""
    names, named, unnamed = [], dict[str, Any](), None
    for entry in given if isinstance(given, list | tuple) else [given]:
        if isinstance(entry, Graph | ToolSet):
            from gridwright.workspace.objects import name_for  # imports LangGraph, which is slow

            entry = unnamed = {name_for(entry, key.removesuffix("s")): entry}
        elif callable(entry) or hasattr(entry, "ainvoke"):
            cure = "Graph.of(agent)" if key == "graphs" else "ToolSet(lambda board: [tool, ...])"
            raise ValueError(f"{key}: a {type(entry).__name__} is not a name. Wrap it, as in gridwright.{cure}.")
        if not isinstance(entry, Mapping):
            names.append(entry)
            continue
        for name, part in entry.items():
            if not isinstance(part, part_type):
                wanted = f"a gridwright.{part_type.__name__}" if key in _PARTS else "text, or a table of templates"
                raise ValueError(f"{key}: {name} must be {wanted}, not {type(part).__name__}.")
            if not (isinstance(name, str) and re.fullmatch(r"\w[\w .()-]*", name)):
                raise ValueError(f"{key}: {name!r} cannot be a name. Use letters, digits, _ and -.")
            if name in named and named[name] is not part and entry is not unnamed:
                raise ValueError(f"{key}: {name} is given twice. Rename one.")
            names.append(name)
            named[name] = part
    return names, named


def find_campaign(name_or_path: str | Path, **defaults: Any) -> tuple[Campaign, Workspace, Path]:
    """The campaign, its workspace and its file. A file in some `runs/campaigns/` brings that workspace."""
    path, root = user_path(name_or_path), Path.cwd()
    if path.suffix.lower() != ".toml" and len(path.parts) == 1:
        path = Path(str(Workspace(root).source("campaign", str(name_or_path))))
    elif path.resolve().parent.parts[-2:] == ("runs", "campaigns"):
        root = path.resolve().parents[2]
    return read_campaign(path, **defaults), Workspace(root), path


@contextmanager
def errors_naming(source: object) -> Iterator[None]:
    """Puts the campaign's file or name in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def read_campaign(path: Path, **defaults: Any) -> Campaign:
    name = "-".join(part.strip() for part in re.findall(_NAME, path.stem)) or "campaign"
    table = read_table(path)
    _check_placement(table, path)
    campaign = validated({"name": name, **defaults, **table}, Campaign, path)
    here = path.resolve().parent
    update: dict[str, Any] = {"mcp": {name: _placed(server, here) for name, server in campaign.mcp.items()}}
    if campaign.data and (here / campaign.data).is_dir():
        update["data"] = str((here / campaign.data).resolve())
    return campaign.model_copy(update=update)


def _check_placement(table: dict[str, Any], path: Path) -> None:
    """Refuses a top-level key written under a table's heading, as happens when a line is added at the end."""
    for heading in ("options", "limits", "sweep"):
        inner = table.get(heading)
        if not isinstance(inner, dict):
            continue
        keys = {"graphs", "models", "tools", "repeats", "limit"}
        if heading == "sweep":
            keys = {key for key in Campaign.model_fields if not isinstance(inner.get(key), dict)}
        if stray := sorted(inner.keys() & keys):
            raise InputError(f"{path}: {stray[0]} comes after [{heading}], and so is part of it. Move it above.")


def _placed(server: McpServer, here: Path) -> McpServer:
    """The server, set to start in the campaign file's folder if its command line names a file there."""
    words = [word for word in (server.command, *server.args) if not Path(word).is_absolute()]
    if server.folder or any(os.path.isfile(here / word) for word in words):  # noqa: PTH113  a word may be too long
        return server.model_copy(update={"folder": str(here / user_path(server.folder or ""))})
    return server


def read_table(path: Path) -> dict[str, Any]:
    """Parses the TOML, after checking its size and depth."""
    if path.is_file() and path.stat().st_size > MAX_SIZE_MB * 2**20:
        raise InputError(f"{path}: larger than a campaign's limit of {MAX_SIZE_MB} MB.")
    text = read_text(path)
    if _depth(text) > MAX_DEPTH:
        raise InputError(f"{path}: nested more deeply than a campaign's limit of {MAX_DEPTH} levels.")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        # The line itself is not shown, as it could hold a key.
        line = text.split("\n")[int(at[1]) - 1] if (at := _LINE.search(str(error))) else ""
        cure = next((cure for sign, cure in _CURES.items() if re.search(sign, line[:1000])), "")
        raise InputError(f"{path}: not valid TOML: {error}. {cure}".strip()) from error


def _depth(text: str) -> int:
    """The deepest nesting of brackets or dotted keys. The parser's time grows with its square."""
    bare = _STRINGS_AND_COMMENTS.sub("", text)
    brackets = accumulate(1 if each in "[{" else -1 for each in re.findall(r"[][{}]", bare))
    return max(*brackets, *(part.count(".") + 1 for part in re.split(r"[\n=,]", bare)), 0)
