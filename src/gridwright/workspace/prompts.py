"""Prompt templates, rendered in Jinja's sandbox.

A template is looked for under `prompts/<task>/<variant>/`, then `prompts/<task>/`, then `prompts/default/`.
A variant may instead be given as text: either more instructions for every role, or templates by name.
"""

import re
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from difflib import get_close_matches
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from jinja2 import (
    BaseLoader,
    BytecodeCache,
    ChoiceLoader,
    DictLoader,
    FileSystemLoader,
    StrictUndefined,
    TemplateSyntaxError,
    UndefinedError,
    meta,
)
from jinja2.bccache import Bucket
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gridwright.errors import InputError, suggest
from gridwright.files import digest, read_text, to_json
from gridwright.workspace.finder import BUILT_IN, task_file
from gridwright.workspace.sources import BUILT_IN_PREFIX, is_litter

DEFAULT_VARIANT = "default"
_ANY_ROLE = "any_role.j2"
_SIMPLE_TASK = "_simple_task"  # the templates that a task in one file has unless its workspace gives others
_CACHED_BRIEFS = 64


class MissingVariableError(InputError):
    """A template uses a variable that it was not given."""


class Templates:
    """The templates of one task and one prompt variant."""

    def __init__(
        self,
        root: Path,
        task: str,
        variant: str,
        packages: Sequence[Path] = (),
        given: str | Mapping[str, str] | None = None,
    ) -> None:
        """`packages` are the folders of the packages whose parts are in use, each of which may have a `prompts/`.

        `given` is the variant's text, if it has no folder. A sentence in place of its name is its text too.
        """
        # The user's folders come last, so they add names and replace none. Only a new variant replaces.
        roots = self._roots = [each / "prompts" for each in (BUILT_IN, *packages, root)]
        variants = {path.name: path for each in reversed(roots) for path in (each / task).glob("[!_.]*/")}
        known = [DEFAULT_VARIANT, *variants]
        if given is None and len(variant.split()) > 1 and not get_close_matches(variant, known, cutoff=0.8):
            given, variant = variant, f"text-{digest(variant)[:6]}"
        if given is not None and variant in known:
            raise InputError(f"prompts: task {task} already has a variant {variant!r}. Give the text another name.")
        if given is None and variant not in known:
            raise InputError(f"prompts: task {task} has no variant {variant!r}. {suggest(variant, known)}")
        self.name = variant
        self._instructions = given.strip() if isinstance(given, str) else ""  # never read as a template
        texts = given if isinstance(given, Mapping) else {}
        self._texts = {f"{name.removesuffix('.j2')}.j2": text for name, text in texts.items()}
        self._variant_folder = variants[variant] if variant != DEFAULT_VARIANT and given is None else None
        self.folders = [
            *filter(None, [self._variant_folder]),
            *([roots[-1] / task, roots[0] / _SIMPLE_TASK] if task_file(root, task) else []),
            *(each / task for each in roots[:-1]),
            *(each / "default" for each in roots[:-1]),
            *(roots[-1] / level for level in (task, "default")),
        ]
        self._jinja = _environment(DictLoader(self._texts), FileSystemLoader(self.folders, encoding="utf-8-sig"))
        self._briefs: dict[str, str] = {}
        self._role_templates: dict[str, str] = {}
        self._reached: set[str] = set()

    def for_options(self, options: Mapping[str, Any]) -> "Templates":
        """These templates for the task under swept options, where the same case may have another brief."""
        if not options:
            return self
        other = copy(self)
        other._briefs = {}
        return other

    def check_used(self) -> None:
        """Refuses a template given as text that no role has reached, since it would change nothing."""
        for name in sorted(self._texts.keys() - self._reached) if self._reached else ():
            raise InputError(f"prompts: {self.name}: no role uses a template {name!r}. {suggest(name, self._reached)}")

    def unused_files(self) -> Iterator[str]:
        """A notice for each such file of the user's variant. It may be misnamed, or be for another campaign's roles."""
        folder = self._variant_folder
        if not (folder and self._reached) or folder.is_relative_to(self._roots[0]):
            return
        for name in sorted(path.name for path in folder.iterdir() if path.is_file()):
            if name not in self._reached and not is_litter(Path(name)):
                used = ", ".join(sorted(self._reached))
                yield f"{folder / name}: no role of this campaign uses it, so it changes nothing. They use: {used}."

    def brief(self, case_id: str, state: Any) -> str:
        if case_id not in self._briefs:
            if len(self._briefs) >= _CACHED_BRIEFS:
                del self._briefs[next(iter(self._briefs))]
            self._briefs[case_id] = self.render("brief.j2", state=state)
        return self._briefs[case_id]

    def render(self, name: str, **variables: Any) -> str:
        return _tidy(self._jinja.get_template(name).render(variables))

    def messages(self, role: str, variables: Mapping[str, Any]) -> tuple[str, str]:
        name = self._template_of(role)
        system = "\n\n".join(filter(None, [self.block(name, "system", variables), self._instructions]))
        return system, self.block(name, "user", variables)

    def notice(self, name: str, **variables: Any) -> str:
        return self.block("notices.j2", name, variables)

    def block(self, name: str, block: str, variables: Mapping[str, Any]) -> str:
        template = self._jinja.get_template(name)
        if block not in template.blocks:
            return ""
        try:
            try:
                return _tidy("".join(template.blocks[block](template.new_context(dict(variables)))))
            except Exception:
                self._jinja.handle_exception()  # raises it again, with the template's own line numbers
        except UndefinedError as error:
            if not (missing := re.fullmatch(r"'(\w+)' is undefined", str(error))):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if not frame.filename.endswith(".py")][-1]
            problem = f"role {Path(name).stem} is given no variable {missing[1]!r}. {suggest(missing[1], variables)}"
            raise MissingVariableError(f"{last.filename}, line {last.lineno}: {problem}") from error

    def path(self, name: str) -> Path | None:
        """Where a template is. One given as text has a path that only names it."""
        if name in self._texts:
            return Path("prompts", self.name, name)
        return next((each / name for each in self.folders if (each / name).is_file()), None)

    def digests(self, roles: Iterable[str]) -> dict[str, str]:
        """Hashes, by file name, each template that these roles can use. One that is missing or broken is refused."""
        found: dict[str, str] = {}
        role_templates = [self._template_of(role) for role in roles]
        waiting, any_may_be_used = ["brief.j2", "notices.j2", *role_templates], False
        while waiting:
            if (name := waiting.pop()) in found:
                continue
            if not (path := self.path(name)):
                raise InputError(f"prompt template {name} is missing. Add it under {self.folders[-2]}.")
            text = self._text(path, name)
            try:
                blocks = self._jinja.get_template(name).blocks
            except TemplateSyntaxError as error:
                raise InputError(f"{path}, line {error.lineno}: {error.message}") from error
            if name in role_templates and "user" not in blocks:
                raise InputError(f"{path}: has no user block. Put the request in {{% block user %}}.")
            found[name], referenced = _digest(text), _referenced(text)
            waiting += filter(None, referenced)
            any_may_be_used |= None in referenced  # a computed name
        for name in self._jinja.list_templates() if any_may_be_used else ():
            if name not in found and not is_litter(Path(name)) and (path := self.path(name)):
                with suppress(InputError, TemplateSyntaxError):  # such a file fails the episode that includes it
                    found[name] = _digest(self._text(path, name))
                    self._jinja.get_template(name)  # held from now on, so an edit during the run has no effect
        self._reached |= found.keys()
        instructions = {f"prompt {self.name}": digest(self._instructions)} if self._instructions else {}
        return {self._file_name(name): each for name, each in found.items()} | instructions

    def _text(self, path: Path, name: str) -> str:
        return self._texts[name] if name in self._texts else read_text(path)

    def _file_name(self, name: str) -> str:
        if name in self._texts:
            return f"prompts/{self.name}/{name}"
        path = next(each / name for each in self.folders if (each / name).is_file())
        root = next(each for each in self._roots if path.is_relative_to(each))
        return BUILT_IN_PREFIX * (root == self._roots[0]) + path.relative_to(root.parent).as_posix()

    def _template_of(self, role: str) -> str:
        if role not in self._role_templates:
            self._role_templates[role] = f"{role}.j2" if self.path(f"{role}.j2") else _ANY_ROLE
        return self._role_templates[role]


class _CompiledTemplates(BytecodeCache):
    """Keeps compiled templates for the next campaign in this process. Jinja checks each against its source."""

    _code: dict[str, bytes] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self._code.get(bucket.key, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.bytecode_to_string()


def _environment(*loaders: BaseLoader) -> ImmutableSandboxedEnvironment:
    jinja = ImmutableSandboxedEnvironment(
        loader=ChoiceLoader(loaders),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        cache_size=-1,
        bytecode_cache=_CompiledTemplates(),
    )
    jinja.filters |= {"json": to_json, "exact": _exact}
    return jinja


@lru_cache(maxsize=256)
def _digest(text: str) -> str:
    """A hash of a template that ignores its comments and line endings."""
    tokens = [token[1:] for token in _environment().lex(text) if not token[1].startswith("comment")]
    return digest([(kind, "".join(value for _, value in run)) for kind, run in groupby(tokens, itemgetter(0))])


@lru_cache(maxsize=256)
def _referenced(text: str) -> tuple[str | None, ...]:
    """The templates that a template includes or extends. None stands for a name that is computed."""
    return tuple(meta.find_referenced_templates(_environment().parse(text)))


def _tidy(text: str) -> str:
    return re.sub(r"\n\n\n+", "\n\n", text).strip()


def _exact(value: float) -> str:
    """A number in full, with no trailing zeros."""
    return f"{value:.12g}"
