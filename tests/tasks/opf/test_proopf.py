import csv
import json
from collections import Counter

import pytest

import gridwright
from gridwright.errors import InputError
from gridwright.tasks.opf.corpus import sample_line
from gridwright.tasks.opf.data import open_data
from gridwright.tasks.opf.matpower.probes import probes_of
from gridwright.tasks.opf.reference import reference_of
from gridwright.tasks.opf.task import load
from support.needs import shared
from support.opf_samples import LOAD_UP, MORE_LOAD, need_octave, on_triangle, write_cases

CONCRETE = {
    "natural_language": "x",
    "model_specification": on_triangle(MORE_LOAD),
    "results": {"objective_value": 1800},
}
DIRECTIONAL = {
    "natural_language": "y",
    "model_specification": on_triangle(LOAD_UP),
    "results_strategy1": {"objective_value": 1600},
    "results_strategy2": {"objective_value": 1700},
}


@pytest.fixture
def checkout(tmp_path):
    write_cases(tmp_path)
    (tmp_path / "ProOPF_B/OOD_test").mkdir(parents=True)
    (tmp_path / "ProOPF_B/level1_with_labels.jsonl").write_text(json.dumps(CONCRETE))
    saved_on_windows = "\ufeff" + f"{json.dumps(DIRECTIONAL)}\r\n\r\n" * 4
    (tmp_path / "ProOPF_B/OOD_test/ood_level2.jsonl").write_text(saved_on_windows, encoding="utf-8")
    return tmp_path


def test_a_setting_selects_the_out_of_distribution_sets(checkout):
    assert [case.id for case in load(str(checkout / "ProOPF_B"), {}).cases] == ["L1-1"]
    task = load(str(checkout), {"split": "ood"})
    assert {case.id: "flagged" in case.tags for case in task.cases} == {f"O2-{n}": n == 4 for n in (1, 2, 3, 4)}
    assert "has 4 records, and ProOPF's commit 5693293 has 30" in task.notices[0]


def test_a_changed_base_system_changes_the_cases(checkout):
    before, path = load(str(checkout), {}).cases, checkout / "base_system/case3.m"
    path.write_text(path.read_text().replace("150", "151"))
    assert load(str(checkout), {}).cases != before


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        (CONCRETE | {"results": {"objective_value": None}}, {}, r"labels.jsonl, line 1: results.objective_value"),
        (CONCRETE | {"model_specification": {"base_system": "case68"}}, {}, "L1-1: There is no case named 'case68'"),
        (CONCRETE, {"levels": [3]}, "no case for this track at these levels"),
        (CONCRETE, {"track": "python"}, "options: track: Input should be 'specification' or 'matpower'"),
    ],
)
def test_bad_data_is_refused_with_its_place(checkout, record, options, message):
    (checkout / "ProOPF_B/level1_with_labels.jsonl").write_text(json.dumps(record))
    with pytest.raises(InputError, match=message):
        load(str(checkout), options)


def test_a_folder_that_is_no_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a ProOPF checkout"):
        load(str(tmp_path), {})


def test_the_oracle_passes_every_sound_case_and_changing_nothing_passes_none(tmp_path):
    gridwright.run("opf-spec", out=tmp_path, data=shared("data/proopf"), graphs=["oracle"])
    episodes = {episode["case"]: episode for episode in gridwright.export(tmp_path)}
    flagged = {case.id for case in load(str(shared("data/proopf")), {}).cases if "flagged" in case.tags}
    assert len(episodes) == 124
    assert Counter(case[:2] for case in flagged) == {"L1": 10, "L2": 7, "L3": 8, "L4": 10}
    assert all(episodes[case]["success"] for case in episodes.keys() - flagged)
    assert not any(episode["unchanged_strict"] for episode in episodes.values())
    audit = csv.DictReader(shared("data/proopf/audit.csv").read_text().splitlines())
    lucky = {row["id"] for row in audit if row["unmodified_case_passes"] == "1"}
    assert {case for case, episode in episodes.items() if episode["unchanged_published"]} == lucky


def test_every_published_structure_matters_in_some_probe():
    data = open_data(str(shared("data/proopf")), "benchmark")
    for sample in data.samples:
        if sample.level > 2 and sample.id not in data.faults:
            probes = probes_of(reference_of(sample_line(sample), None))
            assert probes.trials and not probes.untested, sample.id


@pytest.mark.slow
def test_the_oracle_passes_each_published_form_in_octave(tmp_path):
    need_octave()
    cases = ["L1-1", "L2-9", "L3-1", "L3-3", "L3-23", "L3-29", "L4-7", "L4-9"]
    gridwright.run("opf-matpower", out=tmp_path, data=shared("data/proopf"), graphs=["oracle"], cases=cases)
    assert {episode["case"]: episode["success"] for episode in gridwright.export(tmp_path)} == dict.fromkeys(
        cases, True
    )
