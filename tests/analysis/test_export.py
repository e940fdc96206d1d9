import csv
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import gridwright
from gridwright.analysis.spreadsheets import write_csv, write_parquet
from support.scripted import ILLEGAL, plan, play
from support.stored import arm, outcome, write_run

REQUIRED = {"case", "graph", "model", "repeat", "status", "success", "steps", "cost_usd", "failure_modes", "stable"}


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, play(folder, "chatbot", [plan(ILLEGAL)])[0]


@pytest.fixture
def collector():
    """A collector on loopback, with the requests that it took and the status that it answers with."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.taken.append((self.path, ExportTraceServiceRequest.FromString(body)))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_csv_and_parquet_hold_what_jsonl_does(cli, run):
    folder, episode = run
    assert cli("export", folder, "--format", "csv").out == f"{folder / 'episodes.csv'}\n"
    assert cli("export", folder, "--format", "parquet", "--out", folder / "e.parquet").code == 0
    (text,), (typed,) = read_csv(folder / "episodes.csv"), pyarrow.parquet.read_table(folder / "e.parquet").to_pylist()
    for row in (text, typed):
        assert row.keys() >= REQUIRED
        assert row["primary_cause"] == episode["primary_cause"] == "stopped_early"
        assert all(json.loads(row[name]) == episode[name] for name in ("failure_modes", "regret", "steps", "search"))
    assert (typed["success"], typed["repeat"], typed["min_vm_pu"]) == (False, 1, None)


_COLUMNS = [st.none(), st.booleans(), st.integers(-(2**63) + 1, 2**63 - 1), st.floats(allow_nan=False), st.text()]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*(st.none() | each for each in [*_COLUMNS, st.integers(-9, 9) | st.floats(0, 1)])), max_size=4)
)
def test_parquet_has_the_types_and_nulls_that_pyarrow_would_write(tmp_path_factory, records):
    rows = [dict(zip("abcdef", record, strict=True)) for record in records]
    write_parquet(path := tmp_path_factory.getbasetemp() / "typed.parquet", rows)
    assert pyarrow.parquet.read_table(path).equals(pyarrow.Table.from_pylist(rows))


def test_parquet_takes_more_rows_than_any_batch_of_its_writer(tmp_path):
    rows = [{"empty": None, "number": n, "text": str(n) if n % 3 else None, "flag": n > 7} for n in range(70_000)]
    write_parquet(tmp_path / "long.parquet", rows)
    assert pyarrow.parquet.read_table(tmp_path / "long.parquet").to_pylist() == rows


@pytest.mark.parametrize(
    ("values", "texts"),
    [([1, "a\ud800"], ["1", "a\\ud800"]), ([True, 2], ["True", "2"]), ([2**70, None], [str(2**70), None])],
)
def test_a_parquet_column_that_no_one_type_holds_is_text(tmp_path, values, texts):
    write_parquet(tmp_path / "mixed.parquet", [{"value": value} for value in values])
    assert pyarrow.parquet.read_table(tmp_path / "mixed.parquet")["value"].to_pylist() == texts


def test_no_cell_is_a_formula_and_parquet_is_left_exact(cli, tmp_path):
    hostile = '=HYPERLINK("x")\x1b[2J'
    write_run(tmp_path, [arm(model=hostile)], lambda *_: outcome("LLM_FAILURE", ending="\t@SUM(1)", clock_s=-1.5), 1)
    for kind in ("csv", "parquet"):
        cli("export", tmp_path, "--format", kind)
    (row,) = read_csv(tmp_path / "episodes.csv")
    assert (row["model"], row["ending"], row["clock_s"]) == ('\'=HYPERLINK("x")\\x1b[2J', "'\t@SUM(1)", "-1.5")
    assert pyarrow.parquet.read_table(tmp_path / "episodes.parquet")["model"].to_pylist() == [hostile]


@given(st.text(st.sampled_from('=+-@ \t\r\n",;a\x00\x1b\ud800')))
def test_any_text_stays_in_one_inert_cell(tmp_path_factory, text):
    write_csv(path := tmp_path_factory.getbasetemp() / "any.csv", [{"text": text, "next": 1}])
    (row,) = read_csv(path)
    assert row["next"] == "1"
    assert row["text"].lstrip()[:1] not in {*"=+-@"}
    assert not {*row["text"]} & {*"\r\x00\x1b"}


def test_otlp_goes_to_a_file_unless_a_collector_is_named(cli, run):
    folder, episode = run
    cli("export", folder, "--format", "otlp")
    (line,) = (folder / "otlp.jsonl").read_text().splitlines()
    spans = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert [(each["traceId"], each["spanId"], each.get("parentSpanId")) for each in spans] == [
        (each["trace_id"], each["span_id"], each["parent_id"]) for each in episode["spans"]
    ]
    assert {each["kind"] for each in spans} == {1, 3}  # INTERNAL and CLIENT, which OTLP wants as numbers


@pytest.mark.parametrize("by", ["option", "variable"])
def test_a_collector_gets_every_span_and_the_findings(cli, run, collector, monkeypatch, by):
    folder, episode = run
    if by == "variable":
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    done = cli("export", folder, "--format", "otlp", *["--endpoint", collector.url] * (by == "option"))
    ((path, request),) = collector.taken
    spans = request.resource_spans[0].scope_spans[0].spans
    assert (done.code, path) == (0, "/v1/traces")
    assert [(each.name, each.start_time_unix_nano) for each in spans] == [
        (each["name"], each["start_ns"]) for each in episode["spans"]
    ]
    modes = [each.value.string_value for event in spans[0].events for each in event.attributes if each.key == "mode"]
    assert modes == ["illegal_action", "stopped_early"]


def test_a_collector_that_refuses_is_not_a_success(cli, run, collector):
    collector.status = 400
    done = cli("export", run[0], "--format", "otlp", "--endpoint", collector.url)
    assert done.code == 1
    assert "took 0 traces and then failed" in done.err


def test_bad_destinations_are_bad_input_and_harm_nothing(cli, run):
    folder, _ = run
    for arguments in (
        ["csv", "--out", folder / "run.sqlite"],
        ["parquet", "--out", folder / "no/such/folder.parquet"],
        ["csv", "--endpoint", "http://127.0.0.1:1"],
        ["otlp", "--endpoint", "nonsense"],
    ):
        assert cli("export", folder, "--format", *arguments).code == 2
    assert cli("show", folder).code == 0


def test_a_tag_keeps_one_column_when_only_some_episodes_have_a_result_of_its_name(tmp_path):
    def ending(_, case, repeat):
        return outcome("SUCCESS", result={"size": 7} if case else {})

    write_run(tmp_path, [arm()], ending, cases=2, tags=lambda case: {"size": "large"})
    found = {each["case"]: (each["tag_size"], each.get("size")) for each in gridwright.export(tmp_path)}
    assert found == {"0": ("large", None), "1": ("large", 7)}


def test_a_run_with_no_finished_episode_exports_its_usual_columns(tmp_path):
    empty = write_run(tmp_path / "empty", [arm()], lambda *_: None)
    played = write_run(tmp_path / "played", [arm()], lambda *_: outcome("SUCCESS", result={}))
    columns = list(read_csv(gridwright.export_file(played, "csv"))[0])
    assert gridwright.export_file(empty, "csv").read_text().splitlines() == [",".join(columns)]
    table = pyarrow.parquet.read_table(gridwright.export_file(empty, "parquet"))
    assert (table.column_names, table.num_rows) == (columns, 0)
    assert list(gridwright.frame(empty)) == list(gridwright.frame(played))
