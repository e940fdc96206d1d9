import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from gridwright.errors import InputError
from gridwright.opf.cases import matlab_tokens
from gridwright.opf.cases.matlab import run_case_file
from gridwright.opf.cases.reading import BASE_SYSTEMS, find_case, load_case, read_case
from gridwright.opf.cases.tables import case_from_fields
from support.octave import run_matpower

TINY = """function mpc = tiny
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [
  1 3 0 0 0 0 1 1 0 230 1 1.1 0.9;
  7 1 50 -10 0 0 1 1 0 230 1 1.1 0.9;  % the load
];
mpc.gen = [1 0 0 Inf -Inf 1 100 1 80 0];
mpc.branch = [1 7 0.01 0.1 0 0 0 0 0 0 1 -360 360];
mpc.gencost = [2 0 0 2 20 0];
"""
SNIPPETS = [
    "x = [1 -2, 3 - 4, 5-6 +7];",
    "x = -2^2 + 2^-1 * 2^3^2;",
    "a = [1 2; 3 4]; x = [a' a(end, :)'; 1:3];",
    "a = 3; x = [a (1) a(1, 1) 1e3 1d-1 .5 5.];",
    "a = [1 2; 3 4; 5 6]; a(a(:, 1) > 2 & ~(a(:, 2) == 6), :) = []; x = a;",
    "x = [1 2]; x(end + 1, :) = [3; 4]; x(:, 4) = 9;",
    "s.a = [1 2]; t = s; t.a(1, 1) = 5; x = [s.a t.a];",
    "x = [1 2 ... more\n 3\n 4 5 6 % ] 7\n];",
    "x = 1;\n%{\nx = 2;\n%{\n%}\nx = 3;\n%}\n",
    "x = 0; if x\n if 1, x(end, 1) = 1; end\n elseif x < 1\n x = 2;\n else\n x = 3;\n end",
    "s.n = {'50% ]'; 'it''s }'}; x = 2./[1 4].^2;",
    "[a, b, c, d, e, f, g, h, i, j, k, l] = idx_gen; [~, m] = idx_cost; x = [a j k l m];",
    "define_constants; x = [PD ANGMIN PF MU_ANGMAX RAMP_AGC NCOST NONE];",
    "x = [find([0; 2; 3]) ones(2, 1) * size(zeros(2, 5), 2)] * tan(acos(0.85));",
    "x = 10:-2.5:1;",
]


def read(tmp_path, content):
    path = tmp_path / "tiny.m"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_case(path)


def assert_same(case, other):
    assert case.base_mva == other.base_mva
    for table in ("bus", "gen", "branch", "gencost"):
        np.testing.assert_array_equal(getattr(case, table), getattr(other, table))


@pytest.mark.slow
def test_base_systems_load_as_in_matpower(tmp_path):
    names = [*BASE_SYSTEMS, "case533mt_hi", "case30pwl", "case9Q"]
    theirs = run_matpower("\n".join(f"out.{name} = loadcase('{name}');" for name in names), tmp_path)
    assert len(BASE_SYSTEMS) == 63
    for name in names:
        case = load_case(name)
        assert case.base_mva == theirs[name]["baseMVA"]
        assert (case.gencost is not None) == ("gencost" in theirs[name])
        for key in {"bus", "gen", "branch", "gencost"} & set(theirs[name]):
            ours, expected = getattr(case, key), np.atleast_2d(theirs[name][key])
            width = min(ours.shape[1], expected.shape[1])
            np.testing.assert_allclose(ours[:, :width], expected[:, :width], rtol=1e-15, err_msg=f"{name} {key}")


def test_code_means_what_it_means_in_octave(tmp_path):
    code = "\n".join(f"{snippet}\nout.x{number} = x;" for number, snippet in enumerate(SNIPPETS))
    theirs = run_matpower(code, tmp_path)
    for number, snippet in enumerate(SNIPPETS):
        ours = run_case_file(f"{snippet}\nmpc.x = x;", "test")["x"]
        np.testing.assert_allclose(ours.squeeze(), theirs[f"x{number}"], rtol=1e-15, err_msg=snippet, strict=False)
        assert ours.squeeze().shape == np.shape(theirs[f"x{number}"])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("mpc = scale_load(2, mpc);", "'scale_load' is not a variable or a function"),
        ("for k = 1:2", "'for' blocks"),
        ("system('ls');", "only assignments"),
        ("mpc.bus(:, 3) *= 2;", "expected '='"),
        ("mpc.bus(:, PD) = 1;", "'PD' is not a variable"),
        ("mpc.bus(3) = 1;", "expected ','"),
        ("x = mpc.bus * mpc.bus';", "matrix algebra"),
        ("x = sqrt(-1);", "not a real number"),
        ("x = [1 2i];", "expected a space or a comma"),
        ("x = [1 2; 3];", "this row has 1 columns"),
        ("function y = f, end, mpc.baseMVA = 1;", "only one function"),
        ("x = [1 0] || 1;", "a single number"),
        ("x = 2 * --mpc.baseMVA;", "found '--'"),
        ("x = []; x(:, 1) = 1;", "has no cells"),
        ("x = true; x(1, 1) = 2;", "cannot take numbers"),
        ("x = 1:Inf:2;", "finite numbers"),
        ("%{", "never closed"),
        ("x = 1; %{", "a line of its own"),
        ("x = 1:1e12;", "more than 50,000,000"),
        ("mpc.bus(1e7, 1e7) = 1;", "more than 50,000,000"),
        pytest.param("x = " + "(" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_code_that_we_cannot_follow_is_refused_by_line(tmp_path, line, reason):
    with pytest.raises(InputError, match="line 11") as refusal:
        read(tmp_path, f"{TINY}{line}\n")
    assert reason in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("7 1 50", "1 1 50", "bus, row 2: its bus number is used twice"),
        ("7 1 50", "7 1 NaN", "row 2: PD is not a finite number"),
        ("[1 7 0.01", "[1 8 0.01", "branch, row 1: one of its buses"),
        ("2 0 0 2 20", "2 0 0 3 20", "NCOST"),
        ("1 80 0]", "1 80]", "needs at least 10"),
        ("mpc.baseMVA", "mpc.baseMva", "must be written mpc.baseMVA"),
        ("mpc.branch", "mpc.brnach", "mpc.brnach is a slip for mpc.branch"),
        ("function mpc", "function grid", "without making the struct grid"),
        ("'2'", "'3'", "must be '1' or '2'"),
        ("0 1 -360", "0 2 -360", "BR_STATUS must be 0 or 1"),
        ("mpc.version", "mpc.A = [1 0]; mpc.version", "mpc.A extends the OPF"),
    ],
)
def test_faulty_tables_are_refused(tmp_path, old, new, reason):
    with pytest.raises(InputError, match=reason):
        read(tmp_path, TINY.replace(old, new))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TINY.replace("\n", "\r\n"),
        TINY.replace("load", "Zürich").encode("latin-1"),
        TINY.replace("mpc", "grid") + "end\n",
        TINY.replace("tiny\nmpc.version = '2';\n", "tiny(), ").replace("80 0]", "80 0 1 2 3 4]"),
        TINY.replace("mpc.gencost", "if 0, mpc.if.map = 1; switch 1, endswitch, end\nmpc.gencost") + "end\n",
        TINY.replace("50 -10", "100/2 -10").replace("\n", "\n\n").replace(" 230", "\xa0230"),
        TINY.replace("0.9;", "0.9").replace("50 -10", "50,-10,"),
        TINY.replace("mpc = tiny", "[baseMVA, bus, gen, branch, areas, gencost] = tiny")
        .replace("mpc.", "")
        .replace("-360 360", "50 10 -50 -10"),
    ],
    ids=["windows", "latin-1", "another name", "unmarked and solved", "dead code", "arithmetic", "commas", "version 1"],
)
def test_other_spellings_give_the_same_case(tmp_path, content):
    assert_same(read(tmp_path, content), read(tmp_path, TINY))


def test_angle_limits_that_matpower_would_drop_are_refused(tmp_path):
    limited = TINY.replace("-360 360", "-30 30")
    assert read(tmp_path, limited).branch[0, -2:].tolist() == [-30, 30]
    with pytest.raises(InputError, match="angle limits, which need version 2"):
        read(tmp_path, limited.replace("mpc.version = '2';", ""))


def test_utf16_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(tmp_path, TINY.encode("utf-16"))


def test_code_is_limited_but_plain_rows_are_not(monkeypatch):
    monkeypatch.setattr(matlab_tokens, "MAX_TOKENS", 500)
    row = " 1" * 100 + "\n"
    assert run_case_file(f"mpc.x = [{row * 100}{row.replace('1', '1/2', 1)}];", "test")["x"].sum() == 10_099.5
    with pytest.raises(InputError, match="more than 500 words"):
        run_case_file("x = 1;" * 200, "test")


@pytest.mark.slow
def test_mat_files(tmp_path):
    case = read(tmp_path, TINY)
    fields = {"baseMVA": 100, "bus": case.bus, "gen": case.gen, "branch": case.branch, "gencost": case.gencost}
    for number, variables in enumerate([{"mpc": fields}, {"grid": fields}, fields]):
        savemat(tmp_path / f"{number}.mat", variables)
        assert_same(read_case(tmp_path / f"{number}.mat"), case)
    whole = (tmp_path / "2.mat").read_bytes()
    unknown_type = whole.replace(bytes([9, 0, 0, 0, 208]), bytes([9, 239, 0, 0, 208]))  # crashes SciPy's reader
    for content in (TINY.encode(), whole[:300], unknown_type):
        (tmp_path / "bad.mat").write_bytes(content)
        with pytest.raises(InputError, match="save -v7"):
            read_case(tmp_path / "bad.mat")


def test_names(tmp_path):
    (tmp_path / "case14.m").write_text(TINY)
    assert len(load_case("Case14", tmp_path).bus) == 2
    assert len(load_case("case14").bus) == 14
    assert find_case("case9.m", tmp_path) == find_case("case9")
    with pytest.raises(InputError, match="Did you mean 'case118'"):
        load_case("case_118")


@given(st.lists(st.lists(st.floats(allow_nan=False), min_size=3, max_size=3), min_size=1), st.sampled_from(" ,\t"))
def test_both_ways_of_reading_a_table_give_its_numbers(rows, separator):
    body = ";\n".join(separator.join(map(repr, row)) for row in rows)
    for text in (f"mpc.x = [{body}];", f"mpc.x = [{body}; []];"):
        assert run_case_file(text, "test")["x"].tolist() == rows


PIECES = [*"[](){};,:'\"=+-*/^.%~&\n 019", "...", "end", "if ", "mpc", ".bus", "NaN", "Inf", "zeros(", "1e99", "é"]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, len(TINY) + 150), st.integers(0, 3), st.sampled_from(PIECES)), max_size=5))
def test_a_damaged_file_is_read_or_refused(edits):
    text = TINY + " ".join(SNIPPETS[2:6])
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    with contextlib.suppress(InputError):
        case = case_from_fields(run_case_file(text, "test"), "test", "test")
        assert np.isfinite(case.bus[:, :11]).all()
        assert np.isin(case.branch[:, :2], case.bus[:, 0]).all()
