import csv
import json
from collections import Counter

import pytest

import gridwright
from gridwright.errors import InputError
from gridwright.tasks.opf.corpus import Sample, sample_line, write_corpus
from gridwright.tasks.opf.matpower.probes import probes_of
from gridwright.tasks.opf.proopf import fault_by_rule
from gridwright.tasks.opf.reference import reference_of
from gridwright.tasks.opf.task import load, open_data
from support.needs import shared
from support.opf_cases import patch
from support.opf_samples import FROM_ZERO, LOAD_UP, MORE_LOAD, SAMPLES, moves, need_octave, on_triangle, write_cases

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
    write(tmp_path / "ProOPF_B/level1_with_labels.jsonl", CONCRETE)
    return tmp_path


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    saved_on_windows = "\ufeff" + "".join(f"{json.dumps(record)}\r\n\r\n" for record in records)
    path.write_text(saved_on_windows, encoding="utf-8", newline="")


def flags(task):
    return {case.id: case.tags["flagged"] for case in task.cases if "flagged" in case.tags}


def test_the_out_of_distribution_sets_are_found_where_a_checkout_has_them(checkout):
    with pytest.raises(InputError, match="no records in a file such as OOD_system_test/level1"):
        load(str(checkout), {"split": "ood"})
    ood = checkout / "ProOPF_B/OOD_test"
    write(ood / "OOD_system_test/level1_system_ood_with_labels.jsonl", CONCRETE)
    write(ood / "OOD_system_test/level1_system_ood.jsonl", {})
    write(ood / "OOD_Scenarios_test/Level2/Level2_OOD_Scenario_with_labels.jsonl", *[DIRECTIONAL] * 4)
    write(ood / "OOD_Scenarios_test/Level2/.ipynb_checkpoints/Level2_OOD_Scenario_with_labels.jsonl", {})
    write(ood / "OOD_Scenarios_test/Level4/Level4_OOD_Scenario_with_labels.jsonl", DIRECTIONAL)
    task = load(str(checkout), {"split": "ood"})
    assert [case.id for case in task.cases] == ["O1-1", "O2-1", "O2-2", "O2-3", "O2-4", "O4-1"]
    assert flags(task) == {}  # the published O2-4 is faulty, and this is another record
    assert "has 4 records, and ProOPF's commit 5693293 has 30" in task.notices[1]
    assert [case.id for case in load(str(checkout / "ProOPF_B"), {}).cases] == ["L1-1"]


def test_a_record_that_we_have_not_reviewed_is_flagged_by_what_it_holds(checkout):
    def record(text, change, label, **structure):
        labels = {f"results_strategy{n}": {"objective_value": label} for n in (1, 2)}
        return {"natural_language": text, "model_specification": on_triangle(change, **structure)} | labels

    dearer = moves("gen", 1, "GENCOST_C1", "Increase", 11, 11)
    reactive = {"problem": "ACOPF", "objective": {"name": "RGC", "c_Q": [3, 4]}}
    records = [
        record("Load grows at bus 3.", LOAD_UP, 1600),
        record("On this 3-bus case3, load grows at bus 2. Tolerance 1e-3.", LOAD_UP, 1600),
        record("Fuel is dearer at bus 1.", dearer, 150 * 11),
        record("Fuel is dearer at bus 1.", dearer, 30 * 150 - 20**2 / (4 * 11)),  # with 11 P² + 10 P at bus 1
        record("Load grows at bus 3. Charge 3 and 4 $/(MVar)^2.", LOAD_UP, 1600, **reactive),
        record("Reactive load grows at bus 2.", FROM_ZERO, 1500),
    ]
    write(checkout / "ProOPF_B/OOD_test/level2_with_labels.jsonl", *records)
    found = flags(load(str(checkout), {"split": "ood"}))
    expected = {"O2-2": "never names", "O2-4": "quadratic", "O2-5": "in MVAr", "O2-6": "changing nothing"}
    assert found.keys() == expected.keys() and all(expected[case] in found[case] for case in found)


def test_a_flag_follows_its_record_and_lapses_when_the_record_is_corrected(tmp_path):
    records = shared("data/proopf/ProOPF_B/level1_with_labels.jsonl").read_text().splitlines()
    in_ohms = json.loads(records[7])
    corrected = in_ohms | {"natural_language": in_ohms["natural_language"].replace("ohms", "p.u")}
    write(tmp_path / "ProOPF_B/level1_with_labels.jsonl", in_ohms, *[json.loads(records[0])] * 6, corrected)
    assert list(flags(load(str(tmp_path), {}))) == ["L1-1"]


def test_the_lower_optimum_passes_for_its_label_and_not_for_an_id(tmp_path):
    # With 1,354,351 $/h at this load, the triangle stands in for the record whose label is a local optimum.
    dear = on_triangle(patch("gen", "all", "GENCOST_C1", 1354351 / 150))
    write_corpus(tmp_path, "own", {}, [Sample(id="O1-15", level=1, request="x", specification=dear, objectives=[9])])
    record = {"natural_language": "x", "model_specification": dear, "results": {"objective_value": 1416122.2}}
    write(tmp_path / "theirs/ProOPF_B/level1_with_labels.jsonl", record)
    passes = []
    for folder in (tmp_path, tmp_path / "theirs"):
        write_cases(folder)
        gridwright.run("opf-spec", out=folder / "run", data=folder, graphs=["oracle"])
        passes += [episode["success"] for episode in gridwright.export(folder / "run")]
    assert passes == [False, True]


def test_repeated_requests_are_clusters():
    tags = {case.id: case.tags.get("cluster") for case in load(str(shared("data/proopf")), {}).cases}
    assert {case: first for case, first in tags.items() if first} == {
        f"L3-{first + step}": f"L3-{first}" for first in (11, 12, 13, 14) for step in (0, 4, 8)
    }


def test_wordings_of_one_specification_are_a_cluster(tmp_path):
    again = SAMPLES["explicit"].model_copy(update={"id": "again", "request": "In other words."})
    write_corpus(tmp_path, "reworded", {"wordings": 2}, [SAMPLES["explicit"], SAMPLES["events"], again])
    write_cases(tmp_path)
    assert [case.tags.get("cluster") for case in load(str(tmp_path), {}).cases] == ["explicit", None, "explicit"]


def test_the_rules_agree_with_the_review_of_the_benchmark():
    data = open_data(str(shared("data/proopf")), "benchmark")
    by_rule = {sample.id for sample in data.samples if fault_by_rule(sample, None)}
    assert {"L2-10", "L2-12", "L2-21", "L2-25", "L3-4", "L4-3", "L4-11", "L4-19"} <= by_rule <= data.faults.keys()
    assert {"L2-32", "L3-29", "L4-26"} <= data.faults.keys() and "decrease" in data.faults["L2-29"]
    assert len(data.probed) == 124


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


@pytest.mark.slow
def test_the_oracle_passes_every_sound_case_and_changing_nothing_passes_none(tmp_path):
    gridwright.run("opf-spec", out=tmp_path, data=shared("data/proopf"), graphs=["oracle"])
    episodes = {episode["case"]: episode for episode in gridwright.export(tmp_path)}
    flagged = {case.id for case in load(str(shared("data/proopf")), {}).cases if "flagged" in case.tags}
    assert len(episodes) == 124
    assert Counter(case[:2] for case in flagged) == {"L1": 10, "L2": 9, "L3": 9, "L4": 11}
    assert all(episodes[case]["success"] for case in episodes.keys() - flagged)
    assert [case for case, episode in episodes.items() if episode["unchanged_strict"]] == ["L2-10"]  # so it is flagged
    audit = csv.DictReader(shared("data/proopf/audit.csv").read_text().splitlines())
    lucky = {row["id"] for row in audit if row["unmodified_case_passes"] == "1"}
    assert {case for case, episode in episodes.items() if episode["unchanged_published"]} == lucky


@pytest.mark.slow
def test_every_published_number_matters_on_some_variant():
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
