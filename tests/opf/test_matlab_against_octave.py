"""Generated and damaged case files. We may refuse any of them, but one that we read must mean the same in Octave."""

import random

import numpy as np
import pytest

from gridwright.errors import InputError
from gridwright.opf.cases.matlab import run_case_file
from support.octave import run_matpower

START = "a = [1 2 3; 4 5 6; 7 8 9.5]; b = [2 0 -1]; c = 2; s.a = [3; 1]; x = [1 2; 3 4];\n"
GRAMMAR = {
    "<code>": ["<statement>", "<statement><stop><code>", "<statement><stop><code>", "<statement><stop>x = [x; x]"],
    "<stop>": [";\n", "\n", "; ", ", ", " % it's ]\n", ";\n%{\nx = 7\n%}\n"],
    "<statement>": [
        *["x = <value>", "x(<index>, <index>) = <value>"] * 4,
        *["x(<index>, <index>) = []", "s.a = <value>", "c = <value>", "x = []", "t = s; t.a(1, 1) = 8; x = s.a"],
        *["if <value><stop><code><stop>end", "if <value>\n<code>\nelseif <value>\n<code>\nelse\n<code>\nendif"],
        *["if 0\n<unfollowed>\nend", "s.n = {'a''}', \"%\"; 1, [2 3]}", "return"],
    ],
    "<unfollowed>": [
        "for k = 1:2, <code>; end",
        "switch c\ncase 1\nendswitch",
        "try\ncatch\nend_try_catch",
        "s.if = 1",
    ],
    "<value>": [
        *["<number>", "<name>"] * 6,
        *["<value><gap><operator><gap><value>"] * 6,
        *["(<value>)", "-<value>", "~<value>", "<value>'", "<value>.'", "<number>:<value>", "<number>:<number>:3"],
        *["[<row>]", "[<row>]", "[<row>;<gap><row>]", "[<row>\n<row>\n]", "<name>(<index>, <index>)"],
        *["<function>(<value>)", "size(<value>, <number>)", "ones(<number>, <number>)"],
    ],
    "<row>": ["<value>", "<value> <row>", "<number> <row>", "<value>,<gap><row>", "<number> ...\n<row>"],
    "<index>": [":", ":", "1", "2", "end", "end + 1", "end-1", "[2 1]", "1:2", "b > 0", "[]", "<value>"],
    "<number>": ["0", "1", "2", "3", "1", "2", "-1", "+2", ".5", "2.", "1e1", "0.1", "Inf", "NaN", "pi", "true"],
    "<name>": ["a", "b", "c", "c", "s.a", "x"],
    "<operator>": [*"+-+-*/^<>&|", ".*", "./", ".^", "==", "~=", "<=", "&&", "||"],
    "<function>": ["sqrt", "abs", "acos", "log", "find", "isnan", "isinf"],
    "<gap>": ["", " "],
}
DAMAGE = [*"[](){};,:'\"=+-*/^.%#~&\n\t 019ex", "", "...", "end", "\nend\n", "\n%{\n", "\nfunction f\nend\n", "é"]


def expand(text, chance, depth=0):
    while symbol := next((each for each in GRAMMAR if each in text), None):
        choices = GRAMMAR[symbol][: 1 if depth > 9 else None]
        text = text.replace(symbol, expand(chance.choice(choices), chance, depth + 1), 1)
    return text


def case_file(name, chance):
    code = expand("<code>", chance)
    for _ in range(chance.choice([0, 0, 1, 2])):
        at = chance.randrange(len(code) + 1)
        code = code[:at] + chance.choice(DAMAGE) + code[at + chance.randrange(2) :]
    ending = chance.choice(["", "end\n"])
    return f"function mpc = {name}\n{START}mpc.x = x;\n{code};\nmpc.x = x;\n{ending}"


def readable_files(count, seed):
    chance = random.Random(seed)
    for number in range(count):
        text = case_file(f"f{number}", chance)
        try:
            yield f"f{number}", text, run_case_file(text, "test")["x"]
        except InputError:
            continue


def disagreements(files, folder):
    for name, text, _ in files:
        (folder / f"{name}.m").write_text(text, encoding="utf-8")
    code = """warning('off', 'all');
        for file = glob('f*.m')'
          name = file{1}(1:end - 2);
          try, evalc('x = feval(name).x;'); out.(name) = [size(x) double(x(:)')]; catch e, out.(name) = e.message; end
        end"""
    theirs = run_matpower(code, folder)
    for name, text, ours in files:
        expected, found = theirs[name], np.array([*ours.shape, *ours.ravel(order="F")])
        if isinstance(expected, str):  # Octave also rejects faults in labels, and in code that never runs
            agrees = ("s.n" in text and "number of columns" in expected) or (
                "parse error" in expected and ("return" in text or "if" in text)
            )
        elif not ours.size:
            agrees = len(expected) == 2
        else:
            agrees = expected.shape == found.shape and np.allclose(found, expected, 1e-13, 0, equal_nan=True)
        if not agrees:
            yield text.replace(START, ""), found, expected


def test_generated_code_is_read_or_refused_and_never_crashes():
    assert 100 < len(list(readable_files(600, seed=0))) < 500


@pytest.mark.slow
def test_what_we_read_means_the_same_in_octave(tmp_path):
    files = [file for file in readable_files(6000, seed=1) if isinstance(file[2], np.ndarray)]
    assert len(files) > 1000
    assert list(disagreements(files, tmp_path)) == []
