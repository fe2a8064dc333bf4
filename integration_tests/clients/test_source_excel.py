"""The `excel` format, on workbooks from openpyxl, XlsxWriter, xlwt and odfpy."""

import zipfile
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
import xlwt
from odf import office, opendocument, style, table, text

NUMBER_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "dd/mm/yyyy", time: "hh:mm", timedelta: "[h]:mm:ss"}


@dataclass
class Sheet:
    rows: list
    name: str = "Data"
    hidden: bool = False
    # The first row, the first column, the last row and the last column, from 0.
    merges: list = field(default_factory=list)

    def cells(self):
        return [(y, x, value) for y, row in enumerate(self.rows) for x, value in enumerate(row) if value is not None]


def with_openpyxl(path, sheets, is_1904=False):
    book = openpyxl.Workbook()
    book.remove(book.active)
    if is_1904:
        book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    for sheet in sheets:
        made = book.create_sheet(sheet.name)
        made.sheet_state = "hidden" if sheet.hidden else "visible"
        for y, x, value in sheet.cells():
            made.cell(y + 1, x + 1, value)
        for top, left, bottom, right in sheet.merges:
            made.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)


def with_xlsxwriter(path, sheets, is_1904=False):
    with xlsxwriter.Workbook(path, {"date_1904": is_1904}) as book:
        for sheet in sheets:
            made = book.add_worksheet(sheet.name)
            made.hide() if sheet.hidden else made.activate()
            for merge in sheet.merges:
                made.merge_range(*merge, None)
            for y, x, value in sheet.cells():
                made.write(y, x, value, book.add_format({"num_format": NUMBER_FORMATS.get(type(value), "General")}))


def with_xlwt(path, sheets, is_1904=False):
    book = xlwt.Workbook()
    book.dates_1904 = is_1904
    styles = {kind: xlwt.easyxf(num_format_str=code) for kind, code in NUMBER_FORMATS.items()}
    for sheet in sheets:
        made = book.add_sheet(sheet.name, cell_overwrite_ok=True)
        made.visibility = int(sheet.hidden)
        for top, left, bottom, right in sheet.merges:
            made.merge(top, bottom, left, right)
        for y, x, value in sheet.cells():
            written = value / timedelta(days=1) if isinstance(value, timedelta) else value
            made.write(y, x, written, styles.get(type(value), xlwt.Style.default_style))
    book.save(path)


def ods_cell(value):
    match value:
        case None:
            return table.TableCell()
        case bool():
            return table.TableCell(valuetype="boolean", booleanvalue=str(value).lower())
        case int() | float():
            return table.TableCell(valuetype="float", value=value)
        case date():
            return table.TableCell(valuetype="date", datevalue=value.isoformat())
        case time():
            return table.TableCell(valuetype="time", timevalue=value.strftime("PT%HH%MM%SS"))
        case timedelta():
            return table.TableCell(valuetype="time", timevalue=f"P{value.days}DT{value.seconds}S")
    cell = table.TableCell(valuetype="string")
    for line in value.split("\n"):
        cell.addElement(text.P(text=line))
    return cell


def with_odfpy(path, sheets, is_1904=False):
    book = opendocument.OpenDocumentSpreadsheet()
    hidden = style.Style(name="hidden", family="table")
    hidden.addElement(style.TableProperties(display="false"))
    book.automaticstyles.addElement(hidden)
    for sheet in sheets:
        made = table.Table(name=sheet.name, **({"stylename": hidden} if sheet.hidden else {}))
        spans = {(top, left): (bottom - top + 1, right - left + 1) for top, left, bottom, right in sheet.merges}
        for y, values in enumerate(sheet.rows):
            made.addElement(row := table.TableRow())
            for x, value in enumerate(values):
                row.addElement(cell := ods_cell(value))
                for name, count in zip(
                    ["numberrowsspanned", "numbercolumnsspanned"], spans.get((y, x), ()), strict=False
                ):
                    cell.setAttribute(name, count)
        book.spreadsheet.addElement(made)
    book.save(str(path))


@pytest.fixture(params=[with_openpyxl, with_xlsxwriter, with_xlwt, with_odfpy])
def read(request, files):
    """Every workbook has the same name, so only its content tells its kind."""

    def read(*sheets, is_1904=False, settings=None, **options):
        request.param(files.path("book.xls"), [Sheet(s) if isinstance(s, list) else s for s in sheets], is_1904)
        return files.read({"filetype": "excel", **options}, **(settings or {}))

    return read


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    parts[name] = change(parts[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, content in parts.items():
            archive.writestr(part, content)


@pytest.mark.parametrize("is_1904", [False, True])
def test_each_kind_of_cell_keeps_its_value_and_type(read, files, is_1904):
    cells = {
        "whole": (12, 12),
        "large": (123456789012345, 123456789012345),
        "real": (-0.125, -0.125),
        "tiny": (1.5e-300, 1.5e-300),
        "flag": (True, True),
        "code": ("007", "007"),
        "text": (' é "日本" <&>\nnext', ' é "日本" <&>\nnext'),
        "day": (date(2024, 2, 29), "2024-02-29T00:00:00.000000"),
        "moment": (datetime(2024, 12, 31, 23, 59, 59), "2024-12-31T23:59:59.000000"),
        "time": (time(9, 30), "09:30:00"),
        "duration": (timedelta(hours=26, seconds=5), "26:00:05"),
        "empty": (None, None),
    }
    [row] = read([list(cells), [written for written, _ in cells.values()]], is_1904=is_1904).rows
    assert repr(row) == repr({name: expected for name, (_, expected) in cells.items()})
    columns = files.columns("excel")
    assert [columns[name]["type"][1] for name in ["whole", "flag", "code"]] == ["number", "boolean", "string"]
    assert columns["day"]["format"] == "date-time" and "format" not in columns["time"]


def test_a_mixed_column_is_text(read):
    rows = read([["a"], [1], ["n/a"], [True], [2.5], [date(2024, 1, 2)]]).rows
    assert [row["a"] for row in rows] == ["1", "n/a", "true", "2.5", "2024-01-02T00:00:00.000000"]


def test_input_schema_and_schemaless_type_the_cells(read):
    sheet = [["a", "b", "c"], ["007", 7, 1]]
    typed = {"input_schema": '{"a": "integer", "b": "string", "c": "boolean"}'}
    assert read(sheet, settings=typed).rows == [{"a": 7, "b": "7", "c": True}]
    assert read(sheet, settings={"schemaless": True}).rows == [{"data": {"a": "007", "b": 7, "c": 1}}]


def test_blank_rows_and_margins_are_passed_over_and_headers_are_tidied(read):
    sheet = [[], [None, " id ", 2024, date(2024, 1, 31)], [None, 1, 2, 3], [], [None, " "], [None, 4, None, 6]]
    assert read(sheet).rows == [{"id": 1, "2024": 2, "2024-01-31": 3}, {"id": 4, "2024": None, "2024-01-31": 6}]


def test_cells_under_no_name_are_kept(read):
    assert read([[None, "a"], ["x", 1], ["y", 2]]).rows == [{"Unnamed: 0": "x", "a": 1}, {"Unnamed: 0": "y", "a": 2}]


@pytest.mark.parametrize(
    ("title", "merges"),
    [
        ([["Sales report"], []], []),
        ([[None, None, "Sales report"]], []),
        ([["Sales report", None, "March"], ["In euros"]], []),
        ([["Sales report", None, None]], [(0, 0, 0, 2)]),
        ([["Who", None, "How much"]], [(0, 0, 0, 1)]),
    ],
)
def test_a_title_gets_an_error_that_names_the_rows_to_skip(read, title, merges):
    sheet = Sheet([*title, ["id", "name", "sum"], [1, "a", 2], [3, "b", 4]], merges=merges)
    error = read(sheet).error
    assert f"`skip_rows_before_header` to {len(title)};" in error and "Sales" not in error
    assert [row["sum"] for row in read(sheet, skip_rows_before_header=len(title)).rows] == [2, 4]


def test_a_repeated_name_gets_a_number(read):
    assert read([["a", "a ", "a", "a.1"], [1, 2, 3, 4]]).rows == [{"a": 1, "a.1": 2, "a.2": 3, "a.1.1": 4}]


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    sheet = Sheet([["team", "name"], ["red", "a"], [None, "b"], [None, "c"]], merges=[(1, 0, 2, 0)])
    assert [row["team"] for row in read(sheet).rows] == ["red", "red", None]


def test_the_first_visible_sheet_with_cells_is_read_unless_one_is_named(read):
    sheets = (
        Sheet([["a"], [0]], "Lists", hidden=True),
        Sheet([], "Blank"),
        Sheet([["a"], [1]]),
        Sheet([["a"], [2]], "Q2"),
    )
    assert [read(*sheets, sheet_name=name).rows for name in [None, "q2", "Lists"]] == [[{"a": n}] for n in [1, 2, 0]]
    [warning] = read(*sheets).warnings
    assert "and not Q2." in warning and not read(*sheets, sheet_name="Data").warnings
    assert "no sheet `Q3`, only `Lists`, `Blank`, `Data`, `Q2`" in read(*sheets, sheet_name="Q3").error


ORDERS = [["id", "amount"], [11, 30]]


def test_a_cover_sheet_is_passed_over_at_discovery(read):
    for cover in [Sheet([["Exported by the till"], ["Spring"]], "Sheet1"), Sheet([["By:", "Ann"], ["On:", "May"]], "A")]:
        outcome = read(cover, Sheet(ORDERS, "Orders"))
        assert outcome.rows == [{"id": 11, "amount": 30}] and f"and not {cover.name}." in outcome.warnings[0]


def test_the_sheet_with_most_of_the_catalogs_columns_is_read_and_the_first_on_a_tie(read):
    settings = {"input_schema": '{"id": "integer", "amount": "integer", "absent": "string"}'}
    sheets = [["id", "x", "y"], [1, 2, 3]], ORDERS[:1], [["ID", "amount"], [11, 30]], [["id", "amount"], [0, 0]]
    named = [Sheet(rows, f"S{index}") for index, rows in enumerate(sheets)]
    assert read(*named, settings=settings).rows == [{"id": 11, "amount": 30}]


def test_a_workbook_without_the_catalogs_columns_fails(read):
    settings = {"input_schema": '{"id": "integer"}', "validation_policy": "Skip Record"}
    for name in [None, "Data", "*"]:
        outcome = read([["secret"], ["x"]], settings=settings, sheet_name=name)
        assert "sheet `Data` names none of the catalog's columns" in outcome.error and "secret" not in outcome.error


def test_a_title_on_the_best_sheet_is_not_a_reason_to_read_another(read):
    sheets = Sheet([["id", "note"], [1, "x"]], "Notes"), Sheet([["Spring"], *ORDERS, [12, 31]], "Orders")
    error = read(*sheets, settings={"input_schema": '{"id": "integer", "amount": "integer"}'}).error
    assert "sheet `Orders`" in error and "`skip_rows_before_header` to 1" in error


def test_a_star_reads_every_visible_sheet_under_its_name(read):
    south = Sheet([["amount", "id"], [5, 12]], "South")
    sheets = Sheet(ORDERS, "North"), Sheet([], "Blank"), Sheet(ORDERS, "Old", hidden=True), south
    outcome = read(*sheets, sheet_name="*", settings={"read_columns": ["id"]})
    records = [record["data"] for record in outcome.of("RECORD")]
    assert [(data["_ab_source_file_sheet"], data["id"]) for data in records] == [("North", 11), ("South", 12)]
    assert not outcome.warnings


def test_a_sheet_without_a_header_gets_a_warning_and_can_be_given_one(read):
    sheet = [[11, "Kettle", date(2026, 3, 4)], [12, "Lamp", date(2026, 3, 5)]]
    assert "`header_definition`" in read(sheet).warnings[0]
    given = {"header_definition_type": "User Provided", "column_names": ["id", "name", "day"]}
    assert [row["id"] for row in read(sheet, header_definition=given).rows] == [11, 12]


def test_a_row_of_totals_gets_a_warning(read):
    for total in [["Total", 5], [None, 5]]:
        assert "totals" in read([["name", "count"], ["a", 2], ["b", 3], total]).warnings[0]


def test_numbers_in_text_follow_the_rules_of_csv_and_stored_numbers_keep_their_value(read):
    sheet = [["price", "count"], [1.125, 1], ["1.250", 2], ["3,50", "n/a"]]
    warnings = " ".join(read(sheet).discovery_warnings)
    assert all(words in warnings for words in ["(`price`)", "`decimal_separator`", "(`count`)", "`null_values`"])
    rows = read(sheet, decimal_separator=",", null_values=["n/a"]).rows
    assert rows == [{"price": 1.125, "count": 1}, {"price": 1250, "count": 2}, {"price": 3.5, "count": None}]
    rows = read(sheet, decimal_separator=",", settings={"input_schema": '{"price": "integer"}'}).rows
    assert [row["price"] for row in rows] == ["1.125", 1250, "3,50"]


def test_a_large_sheet_and_many_small_ones_keep_their_order(files):
    with_openpyxl(files.path("00.xlsx"), [Sheet([["id"], *([index] for index in range(40_000))])])
    for index in range(1, 20):
        with_openpyxl(files.path(f"{index:02}.xlsx"), [Sheet([["id"], [39_999 + index]])])
    assert [row["id"] for row in files.read("excel").rows] == list(range(40_019))


def test_an_error_cell_is_sent_as_text_with_a_warning(files):
    with xlsxwriter.Workbook(files.path("a.xlsx")) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write_formula("A2", "=1+1", value=2)
        sheet.write_formula("A3", "=1/0", value="#DIV/0!")
    outcome = files.read("excel")
    assert outcome.rows == [{"a": 2}, {"a": "#DIV/0!"}] and "1 value(s)" in outcome.warnings[0]


def test_a_formula_with_no_saved_result_is_a_bad_row(files):
    with_openpyxl(files.path("a.xlsx"), [Sheet([["a", "b"], [1, 2], [3, "=A3*2"]])])
    assert "row 3 has a formula with no saved result in column `b`" in files.read("excel").error
    assert files.read("excel", validation_policy="Skip Record").rows == [{"a": 1, "b": 2}]
    assert files.read("excel", read_columns=["a"]).rows == [{"a": 1}, {"a": 3}]


def test_a_stray_cell_in_the_last_corner_is_one_more_row(files):
    with xlsxwriter.Workbook(files.path("a.xlsx")) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", 1])
        sheet.write("XFD1048576", "x")
    assert files.read("excel").rows == [{"a": 1}, {"a": None, "Unnamed: 16383": "x"}]


def test_ods_repeats_are_expanded_only_where_they_hold_something(files):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Data")
    spaced = ods_cell("x")
    spaced.firstChild.addElement(text.S(c=2))
    spaced.firstChild.addElement(text.Span(text="y"))
    spaced.insertBefore(note := office.Annotation(), spaced.firstChild)
    note.addElement(text.P(text="a comment"))
    twice, blanks = ods_cell(1), ods_cell(None)
    twice.setAttribute("numbercolumnsrepeated", 2)
    blanks.setAttribute("numbercolumnsrepeated", 16_384)
    for cells, repeats in [(map(ods_cell, "ab"), 1), ([twice], 2), ([blanks], 1_000_000), ([ods_cell(2), spaced], 1)]:
        sheet.addElement(row := table.TableRow(numberrowsrepeated=repeats))
        for cell in cells:
            row.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.save(str(files.path("a.ods")))
    assert files.read("excel").rows == [{"a": 1, "b": "1"}, {"a": 1, "b": "1"}, {"a": 2, "b": "x  y"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,name\r\n1,secret\r\n", "set the stream's `filetype` to `csv`"),
        ("id\tname\r\n1\tsecret\r\n".encode("utf-16"), "set the stream's `filetype` to `csv`"),
        (b"\r\n<html><table><tr><td>secret</td></tr></table></html>", "HTML or XML"),
        (b"\x89PNG\r\n\x1a\n", "no xlsx, xlsb, xls or ods workbook"),
        (b"PK\x03\x04secret", "cut short or damaged"),
        (b"\xd0\xcf\x11\xe0secret", "damaged xls"),
    ],
)
def test_another_kind_of_file_is_named_for_what_it_is(files, content, cause):
    files.path("a.xls").write_bytes(content)
    error = files.read("excel").error
    assert cause in error and "secret" not in error


def test_a_password_is_named(files):
    # An encrypted xlsx is a compound file with a stream of this name.
    with_xlwt(path := files.path("a.xlsx"), [Sheet([["a"]])])
    plain, encrypted = (f"{name}\0".encode("utf-16-le") for name in ["Workbook", "EncryptedPackage"])
    entries = [name.ljust(64, b"\0") + bytes([len(name)]) for name in [plain, encrypted]]
    path.write_bytes(path.read_bytes().replace(*entries))
    assert "protected by a password" in files.read("excel").error
    with_odfpy(path, [Sheet([["a"]])])
    rewrite(path, "META-INF/manifest.xml", lambda xml: xml.replace(b"/>", b"/><manifest:encryption-data/>", 1))
    assert "protected by a password" in files.read("excel").error


@pytest.mark.parametrize(
    ("part", "filler", "count", "cause"),
    [
        ("xl/sharedStrings.xml", b" ", 129 << 20, "unpacks to over 128 MiB"),
        ("xl/worksheets/sheet1.xml", b" ", 40 << 20, "over 200 times its size"),
        ("xl/styles.xml", b"<xf/>", 1_000_001, "over 1000000 tags"),
    ],
)
def test_a_part_that_expands_hugely_is_refused(files, part, filler, count, cause):
    with_xlsxwriter(path := files.path("a.xlsx"), [Sheet([["a"], [1]])])
    rewrite(path, part, lambda xml: xml + filler * count)
    assert cause in files.read("excel").error


def test_an_xls_that_spans_too_many_cells_is_refused(files):
    with_xlwt(files.path("a.xls"), [Sheet([["a"], *[[]] * 65_534, [None] * 255 + ["x"]])])
    assert "span over 8000000 cells" in files.read("excel").error


def test_a_changed_byte_is_noticed(files):
    with_xlsxwriter(source := files.folder / "a.xlsx", [Sheet([["a"], [1234]])])
    with zipfile.ZipFile(source) as packed, zipfile.ZipFile(path := files.path("a.xlsx"), "w") as stored:
        for name in packed.namelist():
            stored.writestr(name, packed.read(name))
    path.write_bytes(path.read_bytes().replace(b">1234<", b">1235<"))
    assert "damaged" in files.read("excel").error
