"""A model as a campaign names it."""

from typing import Any

from pydantic import Field, model_validator

from gridwright.files import Settings

BUILT_IN_PROVIDER = "builtin"


class ModelSpec(Settings):
    name: str  # provider:model, as LangChain names it
    label: str | None = None  # what tables call it
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, gt=0)
    base_url: str | None = None
    roles: dict[str, "ModelSpec"] = {}  # roles that use another model

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def is_llm(self) -> bool:
        return not self.name.startswith(f"{BUILT_IN_PROVIDER}:")

    def for_role(self, role: str) -> "ModelSpec":
        return self.roles.get(role, self).model_copy(update={"roles": {}, "label": None})

    def identity(self) -> dict[str, Any]:
        """The settings that can change a reply. Where a model is served is not among them."""
        return self.model_dump(exclude={"label", "base_url", "roles"}, exclude_none=True)
