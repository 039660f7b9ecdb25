import bz2
import csv
import datetime
import gzip
import io
import itertools
import json
import lzma
import zipfile

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from tests.inputs.reading import STUDY, is_the_study, observe, refusal, rows, text, upload
from twolocus.engine import limits
from twolocus.engine.data.formats import delimited, grid
from twolocus.engine.data.table import UploadedFile

CLEAN = text(rows())
EUROPEAN = text(rows(), ";", "\r\n").replace(".", ",")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def open_document(table, hidden=()):
    """A cell that is None is merged with the one above it."""

    def cell(row, column):
        if table[row][column] is None:
            return "<table:covered-table-cell/>"
        span = 1 + len(list(itertools.takewhile(lambda below: below[column] is None, table[row + 1 :])))
        marks = f'office:value-type="string" table:number-rows-spanned="{span}"'
        return f"<table:table-cell {marks}><text:p>{table[row][column]}</text:p></table:table-cell>"

    body = "".join(
        f'<table:table-row table:visibility="{"filter" if n + 1 in hidden else "visible"}">'
        + "".join(cell(n, column) for column in range(len(row)))
        + "</table:table-row>"
        for n, row in enumerate(table)
    )
    spaces = " ".join(
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in ("office", "table", "text")
    )
    sheet = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
    content = (
        f"<office:document-content {spaces}><office:body>{sheet}</office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def old_excel(table, hidden=()):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    for number, row in enumerate(table):
        sheet.row(number).hidden = number + 1 in hidden
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def new_excel(table, hidden=()):
    book = openpyxl.load_workbook(io.BytesIO(workbook(notes=[["Read me"]], data=table)))
    for number in hidden:
        book["data"].row_dimensions[number].hidden = True
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def with_lists(separator, inside, heading="drugs"):
    lists = [inside.join(["aspirin", "statin", "iron"][: 2 + n % 2]) for n in range(24)]
    return text(([*row, more] for row, more in zip(rows(), [heading, *lists], strict=True)), separator)


BY_GENOTYPE = sorted(rows()[1:], key=lambda row: row[1])
AS_SAVED = {
    "semicolons in cells": with_lists(",", "; "),
    "semicolons in cells and header": with_lists(",", ";", "drugs;doses"),
    "pipes in cells": with_lists(",", "|"),
    "commas in cells": with_lists(";", ", "),
    "commas in tabbed cells": with_lists("\t", ", ", "drugs, if any"),
    "quotes after spaces": text([[f'"{cell}"' for cell in row] for row in rows()], ", "),
    "a cell of two lines": with_lists(",", " ").replace("aspirin statin iron", '"aspirin\nstatin"', 1),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "xls": old_excel(rows()),
    "ods": open_document(rows()),
    "ods with merged cells": open_document(
        [rows()[0], *([row[0], None if n % 8 else row[1], *row[2:]] for n, row in enumerate(BY_GENOTYPE))]
    ),
    "tabs": text(rows(), "\t"),
    "pipes": text(rows(), "|"),
    "aligned": text(rows(), "   "),
    "decimal commas": EUROPEAN,
    "decimal commas and spaces": text(rows(), " ").replace(".", ","),
    "quoted decimal commas": text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in rows()]),
    "old Mac": text(rows(), end="\r"),
    "BOM": "\ufeff" + CLEAN,
    "UTF-16": text(rows(), "\t").encode("utf-16"),
    "Windows title": ("Kohorte März, Teil 2;;;\r\n;;;\r\n" + EUROPEAN).encode("cp1252"),
    "Excel hint": "sep=;\n" + EUROPEAN,
    "metadata": "Exported,2026-01-05\nOperator,lab\n\n" + CLEAN,
    "wide metadata": "Exported by,LIMS,v2,lab\nDate,2026-01-01,10:00,UTC\n\n" + CLEAN,
    "ids with a hash": CLEAN.replace("\ns", "\n#s"),
    "a strain named SD": text(
        [
            ["strain", *rows()[0][1:]],
            *(["WKY" if n < 12 else "SD", *row[1:]] for n, row in enumerate(rows()[1:])),
        ]
    ),
    "comments": "# a, b, c, d\n" + CLEAN.replace("s05", "# checked\ns05"),
    "commented header": "#" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "footer": CLEAN + "\n24 samples,,,\n",
    "totals": CLEAN + "Total,,,240.5\n",
    "stray spaces": text(rows(), " ,\u00a0"),
    "trailing separators": text(rows(), end=",,\n"),
    "empty first column": text([["", *row] for row in rows()]),
    "unnamed column": text([[*row[:2], "x" if i else "", *row[2:]] for i, row in enumerate(rows())]),
    "R row names": text([rows()[0][1:], *rows()[1:]], " "),
    "repeated header": text([*rows()[:9], rows()[0], *rows()[9:]]),
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"../../elsewhere/t.csv": CLEAN, "__MACOSX/._t.csv": b"\0"}),
    "workbook": workbook(notes=[["Read me"]], data=[["Title"], [], *rows()]),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(name):
    assert is_the_study(observe(upload({"t.csv": AS_SAVED[name]})))


@given(
    st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.permutations(rows()[1:]), st.integers(0, 3)
)
def test_row_order_and_dialect_change_nothing(separator, end, shuffled, titles):
    content = text([*[["A study of two loci"]] * titles, rows()[0], *shuffled], separator, end)
    assert is_the_study(observe(upload({"t.txt": content})))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["Größe", "Åke Løv", "µg/L", "M/F‡"])
def test_a_header_keeps_its_accents(name, encoding):
    assert upload({"t.csv": CLEAN.replace("id", name, 1).encode(encoding)}).details.columns[0].name == name


def test_other_code_pages_are_named():
    for encoding, option in (("utf-8", None), ("cp932", "cp932")):
        dataset = upload({"t.csv": CLEAN.replace("id", "体重", 1).encode(encoding)}, encoding=option)
        assert dataset.details.columns[0].name == "体重"


def test_json_records():
    records = [{"id": i, "snp1": a, "snp2": b, "y": y} for i, a, b, y in STUDY]
    assert is_the_study(observe(upload({"t.json": json.dumps(records)})))
    assert is_the_study(observe(upload({"t.json": json.dumps({"records": records})})))
    assert is_the_study(observe(upload({"t.jsonl": "\n".join(map(json.dumps, records))})))
    beside_text = upload({"t.json": json.dumps([{"g": 0, "y": 1.234, "note": "1,5"}])})
    assert observe(beside_text, a={"column": "g"}, b=None).values.tolist() == [1.234]
    assert "row 2" in refusal(upload, {"t.json": '[{"a": 1}, {"a": [1]}]'})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("id,snp1,y\n", "no samples"),
        (text(rows()[1:]), "no header"),
        (CLEAN.replace("s03,", "s03,extra,"), "row 5: This row has 5 cells"),
        (text(rows(), " ").replace("s03 ", ""), "row 5: This row has 3 cells"),
        (CLEAN.replace(".", ","), "row 2: This row has 5 cells"),
        (CLEAN.replace("s03", "#s03"), "row 5: This row opens with #"),
        (CLEAN.replace("s03", '"s03'), "row 5: A quote"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "neither a format"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (workbook(one=rows(), two=rows()), "'one', 'two' each hold a table"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_cannot_be_read_is_named(content, words):
    assert words in refusal(upload, {"t.csv": content})


def test_a_sheet_is_chosen_by_name_or_number():
    book = workbook(old=rows()[:5], new=rows())
    assert all(is_the_study(observe(upload({"t.xlsx": book}, sheet=sheet))) for sheet in ("New", "2"))


def test_a_diplotype_that_became_a_date_is_named():
    table = rows(a=("2/2", datetime.datetime(2026, 1, 4), "4/41"))
    assert "is a date" in refusal(observe, upload({"t.xlsx": workbook(data=table)}))


def test_the_description_gives_labels_ranges_and_missing_counts():
    dataset = upload({"t.csv": "Title\nid,g,y\n1,AG,2.5\n2,./.,NA\n3,GG,-1.5\n4,,7\n"})
    _, g, y = dataset.details.columns
    assert (g.labels, g.missing_count, y.minimum, y.maximum, y.missing_count) == (["AG", "GG"], 2, -1.5, 7, 1)
    assert (dataset.overview.format, dataset.overview.sample_count) == ("delimited", 4)
    assert "row 1 was skipped" in dataset.details.notes[0].message


def test_files_join_by_id_and_account_for_strays():
    genotypes = [row[:3] for row in rows()] + [["only_g", "AA", "CC"], ["twice", "AA", "CC"]]
    traits = [
        ["y", "Sample ID"],
        *([row[3], row[0].upper()] for row in rows()[:0:-1]),
        [1, "twice"],
        [2, "twice"],
    ]
    dataset = upload({"g.csv": text(genotypes), "p.tsv": text(traits, "\t")})
    assert (dataset.details.duplicate_ids, dataset.details.files[0].unmatched_ids) == (["twice"], ["only_g"])
    data = observe(dataset)
    assert [(e.reason, e.samples) for e in data.account.exclusions] == [
        ("unmatched_id", ["only_g"]),
    ]
    assert data.values.tolist() == [*(row[3] for row in STUDY), 1, 2]


def test_files_never_join_by_position():
    genotypes, traits = ([row[columns] for row in rows()] for columns in (slice(3), slice(3, 4)))
    assert "join by sample id" in refusal(upload, {"g.csv": text(genotypes), "p.csv": text(traits)})
    assert "None of its ids" in refusal(upload, {"g.csv": text(genotypes), "p.csv": "id,y\nq1,5\nq2,6\n"})
    numbered = [
        text([i or "", *row[part]] for i, row in enumerate(rows())) for part in (slice(1, 3), slice(3, 4))
    ]
    assert "join by sample id" in refusal(upload, dict(zip(("g.csv", "p.csv"), numbered, strict=True)))


def test_the_id_is_one_that_the_files_share_and_no_other_column_contradicts():
    def joined(genotypes, traits, **options):
        dataset = upload({"g.csv": genotypes, "p.csv": traits}, **options)
        data = observe(dataset, a={"column": "g"}, b=None)
        return sorted(zip(data.loci[0].codes.tolist(), data.values.tolist(), strict=True))

    right = [(0, 30), (1, 10), (2, 20)]
    assert joined("id,sample,g\n1,3,AA\n2,1,AG\n3,2,GG", "sample,y\n1,10\n2,20\n3,30") == right
    rivals = "ID,Sample,g\n1,c,AA\n2,a,AG\n3,b,GG", "ID,Sample,y\n1,a,10\n2,b,20\n3,c,30"
    assert "pair the files' samples differently" in refusal(joined, *rivals)
    assert joined(*rivals, id_column="Sample") == right
    assert "join by sample id" in refusal(joined, "No,tube,g\n0,c,AA\n1,a,AG", "No,code,y\n0,a,10\n1,c,30")
    assert joined("id,g\nNA,AA\nx,AG", "id,y\nNA,5\nx,10") == [(1, 10)]


def test_plates_that_agree_become_one_column():
    plates = {"1.csv": "id,g\n1,AA\n2,AG", "2.csv": "id,g\n2,AG\n3,GG", "p.csv": "id,y\n1,1\n2,2\n3,3"}
    assert observe(upload(plates), a={"column": "g"}, b=None).loci[0].codes.tolist() == [0, 1, 2]


def test_columns_may_be_named_like_their_genotypes():
    assert upload({"t.csv": "A,B,y\nA,B,1\nH,H,0\nB,A,1\nA,A,0"}).overview.sample_count == 4


def test_different_columns_with_one_name_are_not_picked_unawares():
    dataset = upload(
        {"g.csv": CLEAN, "p.csv": text([row[0], row[3] + "1" * bool(i)] for i, row in enumerate(rows()))}
    )
    assert "'y (1)', 'y (2)'" in refusal(observe, dataset)


def test_limits_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10_000)
    assert "unpacks to over" in refusal(upload, {"t.gz": gzip.compress(b"a,b\n" * 5000)})
    assert "unpacks to over" in refusal(upload, {"t.zip": zipped({"t.csv": "a,b\n" * 5000})})
    assert "inside more than" in refusal(
        upload, {"t.zip": zipped({"a": zipped({"b": zipped({"c": zipped({"d": "x"})})})})}
    )
    assert "columns" in refusal(upload, {"t.csv": "a," * 100_001})
    monkeypatch.setattr(limits, "ROWS", 10)
    assert "25 rows" in refusal(upload, {"t.csv": CLEAN})


@pytest.mark.parametrize("save", [new_excel, old_excel, open_document])
def test_hidden_rows_are_named_and_can_be_skipped(save):
    files = {"t.xlsx": save(rows(), hidden=(3, 7))}
    assert "rows 3, 7 are hidden" in upload(files).details.notes[0].message
    assert is_the_study(observe(upload(files)))
    skipped = observe(upload(files, skip_hidden_rows=True))
    assert skipped.values.tolist() == [row[3] for n, row in enumerate(STUDY, 2) if n not in (3, 7)]


@pytest.mark.parametrize(("given", "character"), [(",", ","), ("Comma", ","), ("\\t", "\t"), (";", ";")])
def test_a_separator_is_given_by_name_or_as_itself(given, character):
    assert is_the_study(observe(upload({"t.txt": text(rows(), character)}, separator=given)))


CELLS = st.text('ab1 ,;"é', max_size=4)


@given(
    st.lists(st.lists(CELLS, min_size=1, max_size=4), min_size=1, max_size=30),
    st.sampled_from(["wide", "long", ""]),
)
def test_every_quick_way_to_read_cells_agrees_with_python_s_own(tmp_path_factory, table, path):
    table = [["a", "b", "c"], *table]
    with (file := tmp_path_factory.mktemp("cells") / "t.csv").open(
        "w", newline="", encoding="utf-8"
    ) as stream:
        csv.writer(
            stream, quoting=csv.QUOTE_ALL if any(c.startswith(" ") for r in table for c in r) else 0
        ).writerows(table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 64)
        patch.setattr(delimited, "WIDE", 1 if path == "wide" else 1000)
        patch.setattr(grid, "LONG_TABLE", 1 if path == "long" else 1000)
        patch.setattr(grid, "BATCH_CELLS", 20)
        found, _ = delimited.read_grid(UploadedFile("t.csv", file, "utf-8"), ",")
    read = zip(found.row_numbers, found.cells, found.widths, strict=True)
    expected = [(n, [cell.strip() for cell in row]) for n, row in enumerate(table, 1) if "".join(row).strip()]
    assert [(n, found.texts(cells[:width])) for n, cells, width in read] == expected
