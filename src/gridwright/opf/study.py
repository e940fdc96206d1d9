"""A specification plus the parts that name files. Only users may write these; models are never offered them."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from gridwright.errors import InputError
from gridwright.files import validated
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.catalogue import CATALOGUE
from gridwright.opf.fields import Positive, Record, about, look_up, plain
from gridwright.opf.specification import Specification, path_as_text
from gridwright.opf.specification_files import checked_data
from gridwright.opf.time_series import read_series

_HORIZONS = {plain(name) for key in ("multi_period", "unit_commitment") for name in (key, *CATALOGUE[key].aliases)}


class TimeSeries(Record):
    file: Annotated[str, BeforeValidator(path_as_text)] = about(
        "", "A CSV file, beside the specification", min_length=1
    )
    period_hours: Positive | None = about("h", "The length of a row. By default from its times, or 1", default=None)
    decimal: str | None = about(
        "", "The decimal mark, . or , where the file leaves it open", default=None, pattern="^[.,]$"
    )


def _as_table(given: Any) -> Any:
    return {"file": given} if isinstance(given, str | Path) else given


class Study(Specification):
    time_series: Annotated[TimeSeries, BeforeValidator(_as_table)] | None = about(
        "", "A CSV file's path, or a table", default=None
    )

    @model_validator(mode="before")
    @classmethod
    def _profile_is_optional(cls, data: Any) -> Any:
        """The series gives the number of periods, so one factor of 1 stands for all of them."""
        if look_up(data, "time_series")[1] is None:
            return data
        outer, structure = look_up(data, "structural_modification")
        inner, problem = look_up(structure, "problem")
        problem = {"name": problem} if isinstance(problem, str) else problem
        if plain(look_up(problem, "name")[1]) not in _HORIZONS or look_up(problem, "load_profile")[1] is not None:
            return data
        factors = look_up(problem, "availability")[1]
        first = next(iter(factors.values()), None) if isinstance(factors, dict) else None
        profile = [1.0] * (len(first) if isinstance(first, list | tuple) else 1)
        return data | {outer: structure | {inner: problem | {look_up(problem, "load_profile")[0]: profile}}}

    def with_series(self, case: MatpowerCase, path: Path) -> tuple[Self, MatpowerCase]:
        """The study with as many periods as its series has rows, and the case with the series."""
        assert self.time_series is not None
        problem, hours = self.structural_modification.problem, self.time_series.period_hours
        if "period_hours" in problem.model_fields_set:
            if hours not in (None, own := dict(problem)["period_hours"]):
                raise InputError("time_series and the problem give different period_hours. Give it once.")
            hours = own
        case = read_series(path, case, hours, self.time_series.decimal)
        assert case.series is not None
        if profile := dict(problem).get("load_profile"):
            if profile == (1.0,) and not dict(problem)["availability"]:
                profile *= len(case.series)
            if len(profile) != len(case.series):
                raise InputError(f"{path} has {len(case.series)} periods, but the problem's lists have {len(profile)}.")
            problem = problem.model_copy(update={"load_profile": profile, "period_hours": case.series.hours})
        structure = self.structural_modification.model_copy(update={"problem": problem})
        return self.model_copy(update={"structural_modification": structure}), case


def as_study(data: object, source: object = "The specification") -> Study:
    checked = checked_data(data, source)
    if isinstance(checked, Specification):
        return Study.model_construct(**dict(checked))
    return validated(checked, Study, source)
