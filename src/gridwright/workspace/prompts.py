"""Prompt templates, rendered in Jinja's sandbox.

A template is looked for under `prompts/<task>/<variant>/`, then `prompts/<task>/`, then `prompts/default/`.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader, StrictUndefined, TemplateNotFound, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gridwright.errors import InputError, suggest
from gridwright.files import digest, read_text, to_json
from gridwright.workspace.finder import BUILT_IN

DEFAULT_VARIANT = "default"
_CACHED_BRIEFS = 64


def variant_names(root: Path, task: str) -> list[str]:
    folders = (path for each in (BUILT_IN, root) for path in (each / "prompts" / task).glob("[!_.]*/"))
    return sorted({DEFAULT_VARIANT, *(folder.name for folder in folders)})


class Templates:
    def __init__(self, root: Path, task: str, variant: str) -> None:
        if variant not in (known := variant_names(root, task)):
            raise InputError(f"prompts: task {task} has no variant {variant!r}. {suggest(variant, known)}")
        # The user's folders come last, so they add names and replace none. Only a new variant replaces.
        folders = [each / "prompts" / level for each in (BUILT_IN, root) for level in (task, "default")]
        if variant != DEFAULT_VARIANT:
            built_in = BUILT_IN / "prompts" / task / variant
            folders.insert(0, built_in if built_in.is_dir() else root / "prompts" / task / variant)
        self._folders = folders
        self._jinja = ImmutableSandboxedEnvironment(
            loader=FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._jinja.filters |= {"json": to_json, "exact": _exact}
        self._briefs: dict[str, str] = {}

    def brief(self, case_id: str, state: Any) -> str:
        if case_id not in self._briefs:
            if len(self._briefs) >= _CACHED_BRIEFS:
                del self._briefs[next(iter(self._briefs))]
            self._briefs[case_id] = self.render("brief.j2", state=state)
        return self._briefs[case_id]

    def render(self, name: str, **variables: Any) -> str:
        return _tidy(self._jinja.get_template(name).render(variables))

    def messages(self, role: str, variables: Mapping[str, Any]) -> tuple[str, str]:
        return self._block(f"{role}.j2", "system", variables), self._block(f"{role}.j2", "user", variables)

    def notice(self, name: str, **variables: Any) -> str:
        return self._block("notices.j2", name, variables)

    def stamp(self, roles: Iterable[str]) -> str:
        """A hash of every template that these roles can reach. It also proves that each exists and parses."""
        sources: dict[str, str] = {}
        role_templates = [f"{role}.j2" for role in roles]
        waiting = ["brief.j2", "notices.j2", *role_templates]
        while waiting:
            if (name := waiting.pop()) in sources:
                continue
            if not (path := next((each / name for each in self._folders if (each / name).is_file()), None)):
                raise InputError(f"prompt template {name} is missing. Add it under {self._folders[-1]}.")
            sources[name] = read_text(path).replace("\r\n", "\n")
            try:
                blocks = self._jinja.get_template(name).blocks
            except (TemplateSyntaxError, TemplateNotFound) as error:
                raise InputError(f"{path}, line {getattr(error, 'lineno', 1)}: {error.message}") from error
            if name in role_templates and "user" not in blocks:
                raise InputError(f"{path}: has no user block. Put the request in {{% block user %}}.")
            waiting += filter(None, meta.find_referenced_templates(self._jinja.parse(sources[name])))
        return digest(sources)

    def _block(self, name: str, block: str, variables: Mapping[str, Any]) -> str:
        template = self._jinja.get_template(name)
        if block not in template.blocks:
            return ""
        return _tidy("".join(template.blocks[block](template.new_context(dict(variables)))))


def _tidy(text: str) -> str:
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _exact(value: float) -> str:
    """A number in full, with no trailing zeros."""
    return f"{value:.12g}"
