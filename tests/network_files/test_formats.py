"""Each format is judged by another program's power flow of the same file, or by the network that was saved."""

import io
import pickle
import re
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openpyxl
import pandapower as pp
import pandapower.networks as pn
import pandas as pd
import pytest
from scipy.io import savemat

from gridwright import InputError, restore
from gridwright.network_files import read_network
from gridwright.opf.cases.pandapower_tables import NetTable
from support.needs import need
from support.networks import solves

RAW = Path(__file__).with_name("seven_buses.raw")
UCTE = """\
##C 2007.05.01
A small test system
##N
##ZDE
DNORD_11 Nord         0 3 400.00    0.00    0.00 -300.00    0.00    0.00 -900.00  400.00 -400.00
DOST__11 Ost          0 2 396.00   50.00   10.00 -200.00    0.00    0.00 -300.00  200.00 -200.00
DSUED_11 Süd          0 0         250.00            0.00    0.00
DSUED_21 Süd 220      0 0         200.00   60.00    0.00    0.00
##L
DNORD_11 DOST__11 1 0 2.0000 20.000 200.0000   2000 Nord-Ost
DNORD_11 DSUED_11 1 0 3.0000 30.000 300.0000   2000 Nord-Süd
DOST__11 DSUED_11 1 0 2.5000 25.000 250.0000   1500 Ost-Süd
##T
DSUED_11 DSUED_21 1 0 380.0 220.0 600.0 0.3000 30.000 0.000000 0.0000   1000 Süd
"""


@pytest.fixture(scope="module")
def powsybl():
    need(find_spec("pypowsybl"), "the psse extra")
    import pypowsybl

    return pypowsybl


def their_voltages(powsybl, network):
    """By bus, in pu and in degrees."""
    exact = {"newtonRaphsonConvEpsPerEq": "1e-9"}
    settings = powsybl.loadflow.Parameters(
        distributed_slack=False, use_reactive_limits=False, provider_parameters=exact
    )
    assert powsybl.loadflow.run_ac(network, settings)[0].status.name == "CONVERGED"
    buses = network.get_bus_breaker_view_buses().query("connected_component == 0")
    return buses.assign(vm_pu=buses.v_mag / buses.voltage_level_id.map(network.get_voltage_levels().nominal_v))


def our_voltages(path):
    net = read_network(path).net
    assert solves(net, enforce_q_lims=False)
    return net.res_bus.join(net.bus).dropna(subset="vm_pu")


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def after(section, lines):
    """The RAW sample, with more lines at the start of the section that follows this one."""
    return RAW.read_text().replace(f"END OF {section} DATA\n", f"END OF {section} DATA\n{lines}\n")


DC_LINE = """\
'LINK', 1, 5.0, 20.0, 200.0, 0, 0, 0, 'I', 0, 20, 1.0
101, 1, 20.0, 5.0, 0, 10.0, 230.0, 0.7, 1.0, 1.5, 0.51, 0.00625, 0, 0, 0, '1', 0
311, 1, 20.0, 15.0, 0, 10.0, 115.0, 1.4, 1.0, 1.5, 0.51, 0.00625, 0, 0, 0, '1', 0"""


@pytest.mark.parametrize(
    "text",
    [RAW.read_text(), RAW.read_text().replace("0.975, 0, 0.0,", "0.975, 0, 3.0,"), after("AREA", DC_LINE)],
    ids=["plain", "phase shift", "DC line"],
)
def test_raw_gives_powsybls_voltages_under_its_own_bus_numbers(powsybl, tmp_path, text):
    path = saved(tmp_path / "GRID.RAW", text.replace("\n", "\r\n").replace("MILL", "MÜHLE"), "cp1252")
    theirs = their_voltages(powsybl, powsybl.network.load_from_string("a.raw", text))
    ours = our_voltages(path).loc[[int(name[1:]) for name in theirs.index]]
    np.testing.assert_allclose(ours.vm_pu, theirs.vm_pu, atol=1e-5)
    np.testing.assert_allclose(ours.va_degree, theirs.v_angle, atol=1e-3)


def test_raw_keeps_controls_limits_and_load_that_is_cut_off(powsybl):
    net = read_network(RAW).net
    tapped = net.trafo.set_index("name").loc["T-310-311-1"]
    ratios = 0.975 * (1 + (tapped[["tap_min", "tap_max"]] - tapped.tap_pos) * tapped.tap_step_percent / 100)
    assert list(ratios) == pytest.approx([0.9, 1.1]) and tapped.sn_mva == pytest.approx(120)
    switched = net.shunt.set_index("bus").loc[412]
    assert (switched.step, switched.max_step, switched.q_mvar) == (2, 3, pytest.approx(-5))
    assert list(net.bus.loc[310, ["name", "min_vm_pu", "max_vm_pu"]]) == ["SOUTH", 0.92, 1.08]
    assert net.load[net.load.in_service].p_mw.sum() == pytest.approx(60 + 45 + 10 + 7)
    assert list(net.gen.in_service) == [True, False]


def test_raw_loses_nothing_after_padding_and_refuses_other_control_characters(powsybl, tmp_path):
    padded = saved(tmp_path / "a.raw", RAW.read_text().replace("AREA DATA", "AREA DATA\0\0") + "\x1a")
    assert 412 in set(read_network(padded).net.shunt.bus)  # from the file's last section
    coloured = saved(tmp_path / "b.raw", RAW.read_text().replace("0 / END OF AREA", "\x1b[1m0 / END OF AREA"))
    with pytest.raises(InputError, match=r"line 40 has the control character '\\x1b'"):
        read_network(coloured)


def test_raw_says_what_is_left_out(powsybl, tmp_path):
    facts = "'SVC', 311, 0, 1, 0, 0, 1.0, 50.0, 9999, 0.9, 1.1, 1.0, 0, 0.05, 100, 1, 0, 0, 0, 0, ''"
    notes = " ".join(read_network(saved(tmp_path / "a.raw", after("OWNER", facts))).notes)
    assert "left out: FACTS." in notes and "constant power, at buses: 412." in notes
    assert "FACTS" not in " ".join(read_network(RAW).notes)


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n\r\n")])
def test_ucte_gives_powsybls_voltages(powsybl, tmp_path, encoding, ending):
    theirs = their_voltages(powsybl, powsybl.network.load_from_string("a.uct", UCTE.replace("ü", "u")))
    ours = our_voltages(saved(tmp_path / "a.uct", UCTE.replace("\n", ending), encoding)).set_index("ucte_name")
    np.testing.assert_allclose(ours.vm_pu[theirs.index], theirs.vm_pu, atol=1e-5)
    assert ours.p_mw["DSUED_11"] == 250  # its reactive power is blank


def test_ucte_says_what_is_left_out_and_what_is_missing(tmp_path):
    assert read_network(saved(tmp_path / "a.uct", UCTE)).notes == []
    table = "##TT\nDSUED_11 DSUED_21 1     1  0.3000 31.000 1.000 0.000\n"
    (note,) = read_network(saved(tmp_path / "a.uct", UCTE + table)).notes
    assert "##TT" in note and "DSUED_11 - DSUED_21" in note
    with pytest.raises(InputError, match="DWEST_11"):
        read_network(saved(tmp_path / "a.uct", UCTE.replace("DOST__11 DSUED_11", "DWEST_11 DSUED_11")))


def cgmes_files(powsybl, folder, version):
    network = powsybl.network.create_ieee14()
    network.update_lines(id="L12-13-1", r=-0.1, x=-0.1)
    their_voltages(powsybl, network)
    folder.mkdir()
    network.save(folder / "ieee14", "CGMES", {"iidm.export.cgmes.cim-version": version})
    files = zipped({each.name: each.read_bytes() for each in folder.iterdir()})
    network = powsybl.network.load_from_binary_buffer(io.BytesIO(files))
    network.create_extensions("slackTerminal", voltage_level_id="VL1", element_id="B1-G")
    return their_voltages(powsybl, network)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize("version", ["16", "100"])
def test_cgmes_gives_powsybls_voltages_from_a_folder_or_from_zips_in_a_zip(powsybl, tmp_path, version):
    theirs = cgmes_files(powsybl, folder := tmp_path / "model", version)
    path = folder
    if version == "16":
        inner = {f"model/{each.stem}.zip": zipped({each.name: each.read_bytes()}) for each in folder.iterdir()}
        (path := tmp_path / "model.zip").write_bytes(zipped(inner))
    np.testing.assert_allclose(sorted(our_voltages(path).vm_pu), sorted(theirs.vm_pu), atol=1e-6)
    assert not any("left out" in note for note in read_network(path).notes)


def test_cgmes_3_equipment_that_is_out_of_service_stays_out(powsybl, tmp_path):
    cgmes_files(powsybl, folder := tmp_path / "model", "100")
    line = read_network(folder).net.line.iloc[0]
    off = f'<cim:Equipment rdf:about="#{line.origin_id}"><cim:Equipment.inService>false</cim:Equipment.inService>'
    state = next(folder.glob("*_SSH.xml"))
    state.write_text(state.read_text().replace("</rdf:RDF>", f"{off}</cim:Equipment></rdf:RDF>"))
    assert list(read_network(folder).net.line.query("not in_service").name) == [line["name"]]


@pytest.mark.parametrize("name", ["model", "a.raw", "a.uct", "grid.xlsx"])
def test_restore_writes_each_format_as_json_with_the_same_voltages(powsybl, workbook, tmp_path, name):
    if name == "model":
        cgmes_files(powsybl, tmp_path / "model", "16")
    saved(tmp_path / "a.raw", RAW.read_text().replace("500,'1', 1,", "500,'1', 0,")), saved(tmp_path / "a.uct", UCTE)
    path = workbook[0] if name == "grid.xlsx" else tmp_path / name
    report = restore(path, out=tmp_path / "out.json")
    assert report.solves and set(read_network(path).notes) <= set(report.notes)
    np.testing.assert_allclose(our_voltages(tmp_path / "out.json").vm_pu, our_voltages(path).vm_pu, atol=1e-8)


def test_cgmes_says_what_is_left_out_and_what_is_missing(powsybl, tmp_path):
    cgmes_files(powsybl, folder := tmp_path / "model", "16")
    equipment = next(folder.glob("*_EQ.xml"))
    equipment.write_text(equipment.read_text().replace("cim:LinearShuntCompensator", "cim:PetersenCoil"))
    assert any("PetersenCoil were left out: B9-SH" in note for note in read_network(folder).notes)
    with pytest.raises(InputError, match=r"SSH.*zip file or a folder"):
        read_network(equipment)


@pytest.fixture(scope="module")
def workbook(tmp_path_factory):
    net = pn.example_multivoltage()
    net.bus.loc[[0, 1], "name"] = "007", "NA"
    net.bus.loc[2, "geo"] = np.nan  # as pandapower's converters leave it
    pp.to_excel(net, path := tmp_path_factory.mktemp("excel") / "grid.xlsx")
    assert solves(net, enforce_q_lims=False)
    return path, net


def edited(path, target, sheet, **cells):
    """A copy with these values in the sheet's first row of data."""
    book = openpyxl.load_workbook(path)
    header = [cell.value for cell in book[sheet][1]]
    for column, value in cells.items():
        book[sheet].cell(2, header.index(column) + 1, value).value = value
    book[sheet].insert_rows(3)
    book.create_sheet("My notes").append(["checked", "today"])
    book.save(target)
    return target


def test_excel_refuses_a_sheet_whose_index_is_not_its_first_column(workbook, tmp_path):
    book = openpyxl.load_workbook(workbook[0])
    book["ext_grid"].delete_cols(1)  # its one row's name would pass for an index
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="ext_grid: the headings must be the first row, and each row needs an index"):
        read_network(tmp_path / "a.xlsx")


def test_excel_gives_the_network_that_was_saved(workbook):
    path, net = workbook
    ours = our_voltages(path)
    np.testing.assert_allclose(ours.vm_pu, net.res_bus.vm_pu, atol=1e-9)
    assert list(ours.name[:2]) == ["007", "NA"]


def test_excel_as_people_edit_it(workbook, tmp_path):
    net, notes = read_network(edited(workbook[0], tmp_path / "a.xlsx", "load", in_service="FALSE ", p_mw="12.5"))
    assert (net.load.in_service[0], net.load.p_mw[0], len(net.load)) == (False, 12.5, len(workbook[1].load))
    assert notes == ["These sheets are not pandapower's tables, and were left out: My notes."]


@pytest.mark.parametrize(
    ("sheet", "cells", "message"),
    [
        ("load", {"in_service": None}, "in_service at index 0 is empty"),
        ("load", {"bus": 4.5}, "bus at index 0 holds 4.5, and must be a whole number"),
        ("load", {"bus": -4}, "bus at index 0 holds -4, and must be a whole number, 0 or more"),
        ("load", {"p_mw": "1,5"}, "p_mw at index 0 holds '1,5'"),
        ("bus", {"geo": '{"_module": "this", "_class": "s", "_object": ""}'}, "class 'this.s'"),
    ],
)
def test_a_cell_that_is_not_plain_is_refused(workbook, tmp_path, sheet, cells, message):
    with pytest.raises(InputError, match=message):
        read_network(edited(workbook[0], tmp_path / "a.xlsx", sheet, **cells))


@pytest.mark.parametrize("name", ["a.zip", "nested.zip", "a.xlsx", "a.mat"])
def test_the_size_limit_applies_to_what_a_file_expands_to(tmp_path, monkeypatch, name):
    monkeypatch.setattr("gridwright.files.MAX_FILE_MB", 1)
    path = tmp_path / name
    if name == "a.mat":
        savemat(path, {"unused": np.zeros(2**18)}, do_compression=True)
    elif name == "nested.zip":
        path.write_bytes(zipped({f"{n}.zip": zipped({"a.txt": bytes(2**19)}) for n in range(3)}))
    else:
        path.write_bytes(zipped({"a.xml": bytes(2**21)}))
    assert path.stat().st_size < 10_000
    with pytest.raises(InputError, match="expands to more than the limit of 1 MB"):
        read_network(path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.p", "never loaded"),
        ("a.json", "not UTF-8"),
        ("a.sav", "these are read: pandapower"),
        ("a.xlsx", "cannot be read as pandapower Excel"),
        ("a.zip", "cannot be read as CGMES"),
        ("a.uct", "no ##N block"),
    ],
)
def test_a_pickle_under_any_name_is_refused_for_what_the_name_says(tmp_path, name, message):
    (tmp_path / name).write_bytes(pickle.dumps({"bus": [1]}))
    with pytest.raises(InputError, match=message):
        read_network(tmp_path / name)


def test_a_formula_gives_its_saved_result_and_a_name_stays_a_name(tmp_path):
    net = pn.case9()
    net.load["name"] = ["=A1+K2", "=1+1", "Mill"]
    with pd.ExcelWriter(path := tmp_path / "grid.xlsx", engine="xlsxwriter") as writer:
        for name, table in pp.io_utils.to_dict_of_dfs(net).items():
            table.to_excel(writer, sheet_name=name)

        writer.sheets["load"].write_formula(1, 1 + net.load.columns.get_loc("p_mw"), "=6*7", None, 42)
    load = read_network(path).net.load
    assert (list(load.name), list(load.p_mw)) == (["=A1+K2", "=1+1", "Mill"], [42, 100, 125])


def test_a_formula_with_no_saved_result_is_not_an_empty_cell(workbook, tmp_path):
    with pytest.raises(InputError, match=r"p_mw at index 0 holds '=6\*7'"):
        read_network(edited(workbook[0], tmp_path / "a.xlsx", "load", p_mw="=6*7"))


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: text.replace("101, 205,", "101, -205,"),
        lambda text: text.replace("0 / END", "0\N{NO-BREAK SPACE}/ END"),
        lambda text: text.replace(", ", " ").replace(",", " ").replace("0.9\n", "0.9 / checked, twice\n"),
        lambda text: text.replace("115.0, 1, 1, 1, 1, 1.0, 0.0, 1.08, 0.92, 1.1, 0.9", "115.0"),
        lambda text: text.replace("'", '"').replace("NORTH", "NO, RTH"),
        lambda text: text.replace("311,'1', 1, 1, 1, 60", "311 '1' 1, 1, 1, 60"),
        lambda text: text.replace("\n0.002", "\n\n0.002").replace("\n0 /", "\n0, /"),
        lambda text: text.replace("'TOWN'", "'ST JOHN''S'"),
    ],
    ids=["metered end", "no-break spaces", "blanks and comments", "defaults", "quotes", "mixed", "empty", "apostrophe"],
)
def test_raw_as_it_is_typed_gives_the_same_voltages(powsybl, tmp_path, retyped):
    path = saved(tmp_path / "a.raw", retyped(RAW.read_text()))
    np.testing.assert_allclose(our_voltages(path).vm_pu, our_voltages(RAW).vm_pu, atol=1e-8)


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        (lambda text: text.replace("311,'1', 1, 1, 1, 60", "312,'1', 1, 1, 1, 60"), "a load is at bus 312"),
        (lambda text: text.replace("101, 310,", "101, 301,"), "a branch is at bus 301"),
        (lambda text: text.replace("205, 412, 413,", "205, 412, 414,"), "a transformer is at bus 414"),
        (lambda text: text[: text.index("0 / END OF AREA")], "ends in its area data"),
        (lambda text: text.replace("413,'2', 0", "413,'1 ', 1"), "the load at 413 with the id '1' is there twice"),
        (lambda text: text.replace("101, 310,", "101, -205,"), "the branch at 101-205 with the id '1' is there twice"),
        (lambda text: text.replace("101, 310,", "205, 101,"), "the branch at 205-101 with the id '1' is there twice"),
        (lambda text: text.replace("100.00, 33,", "100.00, 30,"), "version 30 cannot be read. Save it as version 33"),
        (lambda text: text.replace(", 33, 0, 0, 60.00", ""), "gives no PSS/E version"),
        (lambda text: "1" + text[1:], "holds changes to another case"),
        (lambda text: text.replace("0.975, 0,", "0, 0,"), "Transformer: 310 311 1 Unexpected ratio"),
    ],
)
def test_raw_loses_no_element_without_a_word(powsybl, tmp_path, spoilt, words):
    with pytest.raises(InputError, match=words):
        read_network(saved(tmp_path / "a.raw", spoilt(RAW.read_text())))


@pytest.mark.parametrize("first_cut", ["310, 311, 0,", "205, 412, 413,"])
def test_raw_needs_no_transformer_of_either_kind(powsybl, tmp_path, first_cut):
    text = RAW.read_text()
    text = text[: text.index(first_cut)] + text[text.index("0 / END OF TRANSFORMER") :]
    net = read_network(saved(tmp_path / "a.raw", text)).net
    assert (len(net.line), len(net.trafo)) == (5, int(first_cut.startswith("205")))


def test_raw_35_gives_powsybls_voltages(powsybl, tmp_path):
    powsybl.network.create_ieee14().save(path := tmp_path / "a.raw", "PSS/E")
    assert path.read_text().split(",")[2] == "35"
    theirs = their_voltages(powsybl, powsybl.network.load(path))
    np.testing.assert_allclose(sorted(our_voltages(path).vm_pu), sorted(theirs.vm_pu), atol=1e-5)


def test_ucte_keeps_its_columns_after_a_czech_name_and_ends_at_dos_end_of_file(tmp_path):
    path = saved(tmp_path / "a.uct", UCTE.replace("Süd 220", "Vášeň 2") + "\x1a", "cp1250")
    np.testing.assert_allclose(our_voltages(path).vm_pu, our_voltages(saved(tmp_path / "b.uct", UCTE)).vm_pu)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("2.0000 20.000 ", "2.0000 120.000", "line 10 must be blank in column 36"),
        ("Nord         0", "Nord\t\t0", "line 5 must be blank"),
        ("##C", "Exported today\n##C", "line 1 comes before the first block"),
        ("DSUED_21 Süd 220", "DSUED_11 Süd 220", "'DSUED_11' is in the ##N block twice"),
        ("##T", "##R\nDSUED_11 DSUED_21 2 1.250 16   2\n##T", "transformer 'DSUED_11 DSUED_21 2', which is not in"),
    ],
)
def test_ucte_refuses_what_would_be_misread(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        read_network(saved(tmp_path / "a.uct", UCTE.replace(old, new)))


@pytest.fixture(scope="module")
def profiles(powsybl, tmp_path_factory):
    cgmes_files(powsybl, folder := tmp_path_factory.mktemp("cgmes") / "model", "16")
    return {each.name.removeprefix("ieee14_"): each.read_bytes() for each in folder.iterdir()}


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_cgmes_is_found_in_subfolders_and_its_copies_count_once(profiles, tmp_path):
    litter = {"__MACOSX/._EQ.zip": b"\0\5", ".old/SSH.xml": b"<"}
    files = {f"model/{name[:-4]}/{name[:-4]}.RDF": content for name, content in profiles.items()}
    net = read_network(laid_out(tmp_path, files | litter | {"model.zip": zipped(profiles | litter)})).net
    assert (len(net.bus), len(net.load), net.load.p_mw.sum()) == (14, 11, pytest.approx(259))


def test_cgmes_joins_the_models_of_two_operators(profiles, tmp_path):
    other = {f"other_{name}": re.sub(b'("_|#_|uuid:)', rb"\1b", content) for name, content in profiles.items()}
    net = read_network(laid_out(tmp_path, profiles | other)).net
    assert (len(net.bus), net.load.p_mw.sum()) == (28, pytest.approx(2 * 259))


@pytest.mark.parametrize(
    ("name", "source", "old", "new", "words"),
    [
        ("later.xml", "SSH.xml", b">21.7<", b">41.7<", "SSH.xml and .*later.xml both give the SSH profile"),
        ("later.xml", "SV.xml", b'ID="_', b'ID="_b', "SV.xml and .*later.xml both give the SV profile"),
        ("SSH.xml", "SSH.xml", b"#_", b"#_b", "SSH profile is of another model"),
        ("TP.xml", "TP.xml", b"</rdf:RDF>", b"", "TP.xml is not a CGMES profile"),
        ("TP.xml", "TP.xml", b"/Topology/", b"/DiagramLayout/", r"no CGMES topology \(TP\)"),
        ("TP.xml", "TP.xml", b'Node rdf:ID="_', b'Node rdf:ID="_b', "defines the TopologicalNode .* its boundary"),
        ("EQ.xml", "EQ.xml", b'BaseVoltage rdf:ID="_', b'BaseVoltage rdf:ID="_b', "defines the BaseVoltage"),
    ],
)
def test_cgmes_refuses_profiles_that_are_not_one_whole_model(profiles, tmp_path, name, source, old, new, words):
    with pytest.raises(InputError, match=words):
        read_network(laid_out(tmp_path, profiles | {name: profiles[source].replace(old, new)}))


def with_column(path, target, sheet, *cells):
    book = openpyxl.load_workbook(path)
    column = book[sheet].max_column + 1
    for row, value in enumerate(cells, 1):
        book[sheet].cell(row, column, value)
    book.save(target)
    return target


def test_excel_columns_that_are_added_for_an_opf_count_however_they_are_spelt(workbook, tmp_path):
    path = with_column(workbook[0], tmp_path / "a.xlsx", "line", "Max loading percent", "80")
    path = with_column(path, path, "load", "Controllable", "FALSE", True)
    net = read_network(path).net
    assert net.line.max_loading_percent[0] == 80
    assert list(NetTable(net, "load").flags("controllable", False)[:3]) == [False, True, False]


def test_excel_refuses_a_column_that_is_there_twice(workbook, tmp_path):
    with pytest.raises(InputError, match="load: the column p_mw is there twice"):
        read_network(with_column(workbook[0], tmp_path / "a.xlsx", "load", "P_MW", 5))
