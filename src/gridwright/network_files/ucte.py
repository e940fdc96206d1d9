"""Reads UCTE-DEF through pandapower's converter."""

import tempfile
from pathlib import Path
from typing import Any

from pandapower.converter.ucte.from_ucte import from_ucte_dict
from pandapower.converter.ucte.ucte_parser import UCTEParser

from gridwright.errors import InputError
from gridwright.files import read_bytes
from gridwright.network_files import note_on

# By block, the columns (from 0) that part its numbers. A number that strays into one would be read without that digit.
_GAPS = {
    "##N": (21, 23, 25, 32, 40, 48, 56, 64, 72, 80, 88, 96),
    "##L": (19, 21, 28, 35, 44, 51),
    "##T": (19, 21, 27, 33, 39, 46, 53, 62, 69, 76),
    "##R": (19, 25, 28, 32, 38, 44, 50, 53, 57, 63),
}


def read(path: Path) -> tuple[Any, list[str]]:
    # Only names can hold other than ASCII. Each such letter stays one column wide.
    lines = read_bytes(path).decode("utf-8-sig", errors="surrogateescape").replace("\x1a", "").splitlines()
    if not any(line.startswith("##N") for line in lines):
        raise InputError(f"{path}: not UCTE-DEF, as it has no ##N block of nodes.")
    _check_columns(lines, path)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "network.uct"
        copy.write_text("\n".join(filter(str.strip, lines)), encoding="ascii", errors="replace")
        parser = UCTEParser(str(copy))
        parser.parse_file()
    blocks = parser.get_data()
    nodes = blocks["N"]
    if len(repeated := nodes.node[nodes.node.duplicated()]):
        raise InputError(f"{path}: the node {repeated.iloc[0]!r} is in the ##N block twice.")
    transformers, regulated = (
        {*(rows.node1 + " " + rows.node2 + " " + rows.order_code)} for rows in map(blocks.get, "TR")
    )
    if unknown := sorted(regulated - transformers):
        raise InputError(f"{path}: ##R has taps for the transformer {unknown[0]!r}, which is not in the ##T block.")
    for block in ("L", "T"):
        if missing := sorted({*blocks[block].node1, *blocks[block].node2} - {*nodes.node}):
            raise InputError(f"{path}: a branch ends at node {missing[0]!r}, which is not in the ##N block.")
    # The converter drops a whole load or generator if one of its two powers is blank.
    powers = ["p_load", "q_load", "p_gen", "q_gen"]
    nodes[powers] = nodes[powers].fillna(0.0)
    net = from_ucte_dict(parser, slack_as_gen=True, clip_small_x_values=False)
    for table in ("line", "trafo"):
        net[table]["max_loading_percent"] = 100.0  # the file's ratings are limits

    def ends(rows: Any) -> list[str]:
        return list(dict.fromkeys(rows.node1 + " - " + rows.node2))

    equivalents = blocks["L"][blocks["L"].status.isin([1, 9]) | (blocks["L"].x < 0)]
    return net, [
        *note_on("Impedances by tap position (##TT) were left out", ends(blocks["TT"])),
        *note_on("Equivalent lines lost their charging and their current limits", ends(equivalents)),
        *(["Scheduled exchanges (##E) were left out."] if len(blocks["E"]) else []),
        *(["Taps keep their positions: their voltage and flow targets are not followed."] if len(blocks["R"]) else []),
    ]


def _check_columns(lines: list[str], path: Path) -> None:
    block = ""
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("##"):
            block = block if line.startswith("##Z") else line.split()[0]
        elif line and not block:
            raise InputError(f"{path}: line {number} comes before the first block. Put remarks below a ##C line.")
        elif strays := [gap + 1 for gap in _GAPS.get(block, ()) if line[gap : gap + 1].strip(" ")]:
            cure = "UCTE-DEF has fixed columns, so align its fields with spaces"
            raise InputError(f"{path}: line {number} must be blank in column {strays[0]}. {cure}.")
