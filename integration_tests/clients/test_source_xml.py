"""The `xml` format."""

import pytest
from lxml import etree

XML = {"filetype": "xml", "row_tag": "r"}


def read(files, content, format=XML, **settings):
    files.path("a.xml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return files.read(format, **settings)


@pytest.mark.parametrize("pretty", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "shift_jis", "ascii"])
def test_text_survives_any_writing_of_it(files, encoding, pretty):
    texts = ["a&b <c> \"d\" 'e'", " padded ", "two\nlines\n", "carriage\rreturn", "é日本😀", "007", "]]>", ""]
    root = etree.Element("export")
    group = etree.SubElement(root, "group")
    for text in texts:
        etree.SubElement(etree.SubElement(group, "r", key=text), "text").text = text
        group.append(etree.Comment(" <r><text>no row</text></r> "))
    content = etree.tostring(root, encoding=encoding, pretty_print=pretty, xml_declaration=True)
    assert read(files, content).rows == [{"@key": text, "text": text} for text in texts]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("<r><a>x<![CDATA[<&>]]>&#x79;<!-- c -->z<?pi?></a></r>", {"a": "x<&>yz"}),
        ("<r><a>\r\n  x y\r\n </a><b>\n <![CDATA[ x ]]>\n</b></r>", {"a": "x y", "b": " x "}),
        ("<r><a xml:space='preserve'>\n x\n</a></r>", {"a": "\n x\n"}),
        ("<r xmlns:xsi='u'><a/><b></b><c xsi:nil='true'/></r>", {"a": "", "b": "", "c": None}),
        ("<r><a>1</a><b/><a>2</a></r>", {"a": ["1", "2"], "b": ""}),
        ("<r><a k='v'><b>1</b><b><c>2</c></b></a></r>", {"a": {"@k": "v", "b": ["1", {"c": "2"}]}}),
        ("<r id='1'><id>2</id></r>", {"@id": "1", "id": "2"}),
        ("<r>only text</r>", {"#text": "only text"}),
        ("<r><a>Hello <b>big</b> world</a></r>", {"a": {"b": "big", "#text": "Hello big world"}}),
        ("<r><r>inner</r></r>", {"r": "inner"}),
        ("<n:r xmlns:n='u' xmlns:m='v'><n:a>1</n:a><m:a>2</m:a></n:r>", {"a": "1", "m:a": "2"}),
        ("<r xmlns='u'><a>1</a></r>", {"a": "1"}),
    ],
)
def test_every_part_of_a_row_is_kept(files, row, expected):
    assert read(files, f"<t>{row}</t>").rows == [expected]


def test_use_attributes_gives_attributes_their_bare_names(files):
    content = "<t><r id='1' name='a &amp; b'/><r id='2'><price unit='EUR'>5</price></r></t>"
    rows = read(files, content, XML | {"use_attributes": True}).rows
    assert rows == [{"id": "1", "name": "a & b"}, {"id": "2", "price": {"unit": "EUR", "#text": "5"}}]


def test_a_column_keeps_one_shape(files):
    content = "<t><r><a>1</a><b>x</b></r><r><a>2</a><a>3</a><b k='v'>y</b></r><r><a/><b/></r></t>"
    assert read(files, content).rows == [
        {"a": ["1"], "b": {"#text": "x"}},
        {"a": ["2", "3"], "b": {"@k": "v", "#text": "y"}},
        {"a": None, "b": None},
    ]
    assert files.columns(XML) == {"a": {"type": ["null", "array"]}, "b": {"type": ["null", "object"]}}


def test_input_schema_types_the_text(files):
    content = "<t><r n='007'><ok>true</ok><x> 1.50 </x></r><r n=''><ok/><x>many</x></r></t>"
    outcome = read(files, content, input_schema='{"@n": "integer", "ok": "boolean", "x": "number"}')
    assert outcome.rows == [{"@n": 7, "ok": True, "x": 1.5}, {"@n": None, "ok": None, "x": "many"}]
    assert "1 value(s)" in outcome.warnings[0]


def test_many_rows_keep_their_order_and_a_late_column(files):
    rows = "".join(f"<r><id>{index}</id></r>\n" for index in range(80_000))
    found = read(files, f"<t>{rows}<r><late>x</late></r></t>").rows
    assert found == [{"id": str(index)} for index in range(80_000)] + [{"late": "x"}]


@pytest.mark.parametrize(
    ("declared", "written", "option"),
    [
        ("iso-8859-1", "utf-8-sig", "cp1252"),
        ("utf-8", "cp1252", "cp1252"),
        ("windows-1252", "cp1252", None),
        ("utf-16", "utf-8", None),
        ("utf-16", "utf-16-be", None),
    ],
)
def test_the_mark_decides_the_encoding_then_the_option_then_the_declaration(files, declared, written, option):
    content = f"<?xml version='1.0' encoding='{declared}'?><t><r><a>é€</a></r></t>".encode(written)
    assert read(files, content, XML | {"encoding": option}).rows == [{"a": "é€"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<?xml version='1.0'?>\n<!DOCTYPE t [<!ENTITY e 'secret'>]><t><r>&e;</r></t>", "line 2 has a DOCTYPE"),
        ("<t>\n<r>secret & co</r></t>", "line 2 is not well-formed XML (a `&`"),
        ("<t>\n\n<r>&secret;</r></t>", "line 3 is not well-formed XML (a `&`"),
        ("<t><r>1 < secret</r></t>", "a `<` starts no tag"),
        ("<t>\n<r><secret></r></t>", "line 2 is not well-formed XML (an end tag"),
        ("<t><r a=secret/></t>", "an attribute"),
        ("<t><r>secret</r>\n", "cut short"),
        ("id,name\n1,secret\n", "text outside the root"),
        (b"<t>\n<r>secret\xe9</r></t>", "line 2 is not UTF-8 text. Set the format's `encoding`"),
        ("<?xml version='1.0' encoding='secret'?><t/>", "`encoding`"),
        ("<t><row><id>secret</id></row></t>", "no `r` element, only `t`, `row`, `id`"),
        ("<t><R/></t>", "letter case"),
        ("<t><r>1</r>\n<R>secret</R></t>", "line 2 has the tag `r` in another letter case"),
        ("<t><r>" + "<a>" * 100_000, "nested over 100 deep"),
        ("<t>\n<r>" + "x" * (33 << 20), "line 2 starts an element of over 32 MiB"),
        ("<t><!--" + "x" * (33 << 20), "over 32 MiB"),
        ("<t><r>" + "<a/>" * 2_000_001, "2000000 parts"),
        ("<t><r><wide>" + "".join(f"<a{n}/>" for n in range(100_001)) + "</wide></r></t>", "100000 differently named"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_a_refusal_names_its_cause_and_no_content(files, content, cause):
    error = read(files, content).error
    assert cause in error and "a.xml" in error and "secret" not in error


def test_an_empty_root_has_no_rows(files):
    assert read(files, "<t>\n</t>", input_schema='{"a": "string"}').rows == []


@pytest.mark.parametrize("tag", [None, "<r>", "t/r"])
def test_row_tag_must_be_a_name(files, tag):
    assert "row_tag" in read(files, "<t/>", XML | {"row_tag": tag}).error
