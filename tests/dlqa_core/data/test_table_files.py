import bz2
import datetime
import decimal
import gzip
import io
import logging
import lzma
import pickle
import subprocess
import sys
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from pandas.testing import assert_frame_equal

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files import Format, limits, read_table

NAN = np.nan
CLEAN = pd.DataFrame(
    {
        "age": [39, 50, 28, 41],
        "city": ["Zürich", "New York", "Zürich", NAN],
        "pay": [1234.5, -0.25, NAN, 7.125],
        "sex": ["Male", "Female", "Male", "Male"],
    }
)
TEXT = "age,city,pay,sex\n39,Zürich,1234.5,Male\n50,New York,-0.25,Female\n28,Zürich,,Male\n41,,7.125,Male\n"
BYTES = TEXT.encode()
CONTINENTAL = TEXT.replace(",", ";").replace(".", ",")
SPACED = 'age city pay sex\n39 Zürich 1234.5 Male\n50 "New York" -0.25 Female\n28 Zürich NA Male\n41 NA 7.125 Male\n'
CELLS = [list(CLEAN), *([None if pd.isna(value) else value for value in row] for row in CLEAN.to_numpy().tolist())]


@pytest.fixture
def read(tmp_path):
    def read(content, expected=(), **options):
        path = tmp_path / "table.bin"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Format(**options), expected=expected)

    return read


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def xlsx(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def xls(rows):
    book, content = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(content)
    return content.getvalue()


def parquet(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content, row_group_size=1)
    return content.getvalue()


def column(*values, separator="\t"):
    return f"id{separator}x\n" + "".join(f"{index}{separator}{value}\n" for index, value in enumerate(values))


def assert_holds(frame, columns):
    assert_frame_equal(frame, pd.DataFrame(columns), check_exact=True, check_index_type=True)


FORMS = {
    "clean": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "pipes": TEXT.replace(",", "|"),
    "spaces": SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "aligned": CLEAN.to_string(index=False).replace("New York", "NewYork").replace(" ", "  ").replace("wY", "w Y"),
    "excel hint": "sep=:\n" + TEXT.replace(",", ":"),
    "all quoted": CLEAN.to_csv(index=False, quoting=1),
    "padded quotes": CLEAN.to_csv(index=False, quoting=1).replace(",", " , "),
    "decimal commas": CONTINENTAL,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands points": CONTINENTAL.replace("1234", "1.234"),
    "thousands spaces": CONTINENTAL.replace("1234", "1\N{NO-BREAK SPACE}234"),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"'),
    "unicode minus": TEXT.replace("-", "\N{MINUS SIGN}"),
    "accounting": TEXT.replace("-0.25", "(0.25)"),
    "full width": TEXT.replace("39", "\uff13\uff19").replace("125,M", "125,\uff2d"),
    "whole floats": TEXT.replace("39", "39.0").replace("50", "5e1"),
    "stray spaces": TEXT.replace(",", " ,\N{NO-BREAK SPACE}"),
    "letter case": TEXT.replace("1234.5,Male", "1234.5,MALE"),
    "full stop": TEXT.replace("1234.5,Male", "1234.5,Male."),
    "decomposed": unicodedata.normalize("NFD", TEXT),
    **{f"missing {word}": TEXT.replace(",,", f",{word},") for word in ("?", "NA", "N/A", "NaN", "null", "#N/A")},
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "padded with zero bytes": TEXT.replace("Male", "Male\0\0") + "\0" * 9,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "title": "Staff of 2024\n\n" + TEXT,
    "padded title": "Staff,,,\n,,,\n" + TEXT,
    "title with commas": "Staff, by age, city, and pay\n\n" + TEXT,
    "title with other separators": "Staff, by age, city\n" + CONTINENTAL,
    "export details": "Exported:,2024-01-01\nBy:,Ann\n" + TEXT,
    "comments": "# one, two, three, four\n" * 500 + TEXT + "# end\n",
    "commented header": "# " + TEXT,
    "commented spaced header": "# " + SPACED,
    "code fence": f"```csv\n{TEXT}```\n",
    "units": TEXT.replace("sex\n", "sex\n[years],,(EUR),-\n"),
    "totals": TEXT + "158,Total,1241.375,\n",
    "repeated header": TEXT.replace("28,", "age,city,pay,sex\n28,"),
    "blank rows": "\n" + TEXT.replace("\n", "\n\n,,,\n  \n"),
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "trailing separators in rows": TEXT.replace("ale\n", "ale,\n"),
    "trailing separator in header": TEXT.replace("sex\n", "sex,\n"),
    "empty first column": "".join(f",{line}\n" for line in TEXT.splitlines()),
    "pandas index": CLEAN.to_csv(),
    "shuffled index": CLEAN.set_axis([7, 2, 9, 0]).to_csv(),
    "index saved twice": CLEAN.reset_index(names="Unnamed: 0").to_csv(),
    "write.table": "".join(f'"{n}" ' * (n > 0) + f"{line}\n" for n, line in enumerate(SPACED.splitlines())),
    "gzip": gzip.compress(BYTES),
    "bz2": bz2.compress(BYTES),
    "xz": lzma.compress(BYTES),
    "zip": zipped({"data/a.csv": BYTES, "__MACOSX/data/._a.csv": b"\0", "README.md": b"About"}),
    "parquet": CLEAN.to_parquet(),
    "parquet with an index": CLEAN.set_axis([70, 2, 900, 0]).to_parquet(),
    "compressed parquet": gzip.compress(CLEAN.to_parquet()),
    "xlsx": xlsx(data=CELLS),
    "xlsx with a cover and a title": xlsx(cover=[["About"]], data=[["Staff"], [], *([None, *row] for row in CELLS)]),
    "zipped xlsx": zipped({"a.xlsx": xlsx(data=CELLS)}),
    "xls": xls(CELLS),
}


@pytest.mark.parametrize("expected", [(), ("Sex", "absent")])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_frame(read, name, expected):
    assert_holds(read(FORMS[name], expected), CLEAN)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1,2\n3,4\n", {"1": [1, 3], "2": [2, 4]}),
        ("1,2\n", {"1": [1], "2": [2]}),
        ("1,5;2,5\n3,5;4,5\n", {"1": [1.5, 3.5], "2": [2.5, 4.5]}),
        ("Title\n39, a b, x\n50, c d, y\n", {"1": [39, 50], "2": ["a b", "c d"], "3": ["x", "y"]}),
        ("a,yes\nb,no\na,yes\n", {"1": ["a", "b", "a"], "2": ["yes", "no", "yes"]}),
        ("1,,\n2,3,4\n5,6,7\n", {"1": [1, 2, 5], "2": [NAN, 3, 6], "3": [NAN, 4, 7]}),
        ("who,where\nAnn,Oslo\nBo,Rome\n", {"who": ["Ann", "Bo"], "where": ["Oslo", "Rome"]}),
        ("People\nwho,where\nAnn,Oslo\nBo,Rome\n", {"who": ["Ann", "Bo"], "where": ["Oslo", "Rome"]}),
        ("16,32\n0.5,0.6\n0.7,0.8\n", {"16": [0.5, 0.7], "32": [0.6, 0.8]}),
        ("0.1,0.01\n71,81\n72,82\n73,83\n74,84\n", {"0.1": [71, 72, 73, 74], "0.01": [81, 82, 83, 84]}),
        ("model,2023,2024\na,1.5,2.5\nb,3.5,4.5\n", {"model": ["a", "b"], "2023": [1.5, 3.5], "2024": [2.5, 4.5]}),
        ("base,0.1,0.2\n1.5,2.5,3.5\n", {"base": [1.5], "0.1": [2.5], "0.2": [3.5]}),
        (",0,1\n0,5,6\n1,7,8\n", {"0": [5, 7], "1": [6, 8]}),
        (",score\nadf,1\neidig,2\n", {"1": ["adf", "eidig"], "score": [1, 2]}),
        (",a,b\n2023,1,2\n2024,3,4\n", {"1": [2023, 2024], "a": [1, 3], "b": [2, 4]}),
        ("Results, March 2024\nmethod,score\na,1\nb,2\n", {"method": ["a", "b"], "score": [1, 2]}),
        ("a,a,,a.1\n1,2,3,4\n", {"a": [1], "a.2": [2], "3": [3], "a.1": [4]}),
        ("#,x\n1,2\n3,4\n", {"#": [1, 3], "x": [2, 4]}),
        ("#;x\n1;2\n", {"#": [1], "x": [2]}),
        ("colour,x\n#fff,1\n# 2,3\n", {"colour": ["#fff", "# 2"], "x": [1, 3]}),
        ("score\n1,5\n2,5\n", {"score": [1.5, 2.5]}),
        ("name\nAnn Lee\nBo Li\n", {"name": ["Ann Lee", "Bo Li"]}),
        ("tags,x\na|b,1\nc|d,2\n", {"tags": ["a|b", "c|d"], "x": [1, 2]}),
        ('a,"b\nc"\n1,"x, ""y""\nz"\n2,w;v\n', {"a": [1, 2], "b c": ['x, "y"\nz', "w;v"]}),
        ("a,b,c\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4], "c": [NAN, NAN]}),
        ("#,x,y\n1,2\n3,4,5\n6,7,8\n", {"#": [1, 3, 6], "x": [2, 4, 7], "y": [NAN, 5, 8]}),
        ("a,b\n1,\n2,?\n", {"a": [1, 2], "b": [NAN, NAN]}),
    ],
)
def test_header_and_separator_are_found(read, text, columns):
    assert_holds(read(text), columns)


@pytest.mark.parametrize("seed", range(60))
def test_rows_that_omit_their_last_cells_are_read_as_pandas_reads_them(read, caplog, seed):
    caplog.set_level(logging.INFO, "dlqa_core.data.table_files")
    random = np.random.default_rng(seed)
    width, count, separator = random.integers(2, 7), random.choice([6, 40, 500]), random.choice([*",;\t|"])
    decimal = "," if separator == ";" else "."
    kinds = [["1", "25", "300"], [f"0{decimal}5", f"12{decimal}25"], ["red", "dark green", "blue"]]
    cells = np.array([random.choice(kinds[kind], count) for kind in random.integers(3, size=width)]).T
    is_short = random.random(count) < random.choice([0.1, 0.5, 0.9])
    is_short[random.choice(count, 2, replace=False)] = True, False
    lengths = np.where(is_short, random.integers(1, width, count), width)
    rows = [[f"name {at}" for at in range(width)], *(row[:length] for row, length in zip(cells, lengths, strict=True))]
    text = "".join(separator.join(row) + "\n" for row in rows)
    expected = pd.read_csv(io.StringIO(text), sep=separator, decimal=decimal)
    assert_frame_equal(read(text, ["name 0"] if seed % 2 else []), expected)
    assert f"{is_short.sum()} row(s) have fewer values than line 1, such as line {is_short.argmax() + 2}" in caplog.text


@pytest.mark.parametrize("values", [["€", "<=50K", "aBcDeF"], ["A+", "N°", "***"], ["→", "Zürich", "a"]])
def test_utf8_is_never_taken_for_another_encoding(read, values):
    for count in (1, 10, 100):
        assert read(column(*values * count))["x"].tolist() == values * count


def test_expected_names_choose_between_two_headers(read):
    assert_holds(read("X1,X2\nage,label\n1,2\n3,4\n", ["Label"]), {"age": [1, 3], "label": [2, 4]})
    assert_holds(read("1,2\n3,4\n", ["2"]), {"1": [1, 3], "2": [2, 4]})


@pytest.mark.parametrize(
    ("values", "result"),
    [
        (["2_1", "5_4_9"], ["2_1", "5_4_9"]),
        (["None", "Mild", "-"], ["None", "Mild", "-"]),
        (["1.5", "None", "#DIV/0!"], [1.5, NAN, NAN]),
        (["inf", "-Infinity", "+1E-3", ".5"], [np.inf, -np.inf, 0.001, 0.5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", "NA"], ["9007199254740993", NAN]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567", "12,34,567"], [1234, 1234567, 1234567]),
        (["12.5%", "7 %"], [12.5, 7.0]),
        (["$1,200.50", "-$3"], [1200.5, -3.0]),
        (["2", "4", "5more"] * 5, ["2", "4", "5more"] * 5),
        (["base", "0.1", "0.2"] * 5, ["base", "0.1", "0.2"] * 5),
        (["2024-01-31", "2024-02-01"], ["2024-01-31", "2024-02-01"]),
    ],
)
def test_values_are_typed(read, values, result):
    assert_holds(read(column(*values))[["x"]], {"x": result})


def test_commas_among_hundreds_in_a_comma_separated_file_group_thousands(read):
    assert read(column('"1,234"', "950", separator=","))["x"].tolist() == [1234, 950]


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("x;y\n1,234;1\n", {"decimal": ","}, {"x": [1.234], "y": [1]}),
        ("x;y\n1,234;1\n", {"decimal": "."}, {"x": [1234], "y": [1]}),
        ("x:y\n1:2\n", {"separator": ":"}, {"x": [1], "y": [2]}),
        ("x,1\ty\n1\t2\n", {"separator": "tab"}, {"x,1": [1], "y": [2]}),
        ("x,y\nЮля,1\n".encode("cp1251"), {"encoding": "cp1251"}, {"x": ["Юля"], "y": [1]}),
        ("x,y\nu,v\n", {"header": 0}, {"1": ["x", "u"], "2": ["y", "v"]}),
        ('"a,b\n\n5,6\n7,8\n', {"header": 3}, {"5": [7], "6": [8]}),
        (xlsx(a=CELLS, b=[["t", "u"], [5, 6], [7, 8]]), {"sheet": "B", "header": 2}, {"5": [7], "6": [8]}),
        (xlsx(a=[["x", "y"], [1.234, "1.234"]]), {"decimal": ","}, {"x": [1.234], "y": [1234]}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "file",
)
def test_options_settle_it(read, content, options, columns):
    assert_holds(read(content, **options), columns)


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "zip"}, {"header": -1}, {"header": True}, {"sheet": 1}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError) as caught:
        Format(**options)
    assert caught.value.place == tuple(options)


REFUSALS = {
    "ambiguous comma": (column("1,234", "2,345"), {}, "line 2 has '1,234'.*--decimal"),
    "ambiguous point": (column("1.234", "2.345", separator=";"), {}, "line 2 has '1.234'.*--decimal"),
    "stray word": (column("1.5", "failed", "2.5", "3.5"), {}, "'x' holds numbers, but line 3 has 'failed'"),
    "stray word among levels": (column(*"01" * 10, "O"), {}, "line 22 has 'O'"),
    "failed first row": ("run a,run b\nfailed,failed\n1,2\n3,4\n5,6\n", {}, "line 2 has 'failed'"),
    "mixed units": (column("5%", "6%", "0.07"), {}, "line 4 has '0.07'"),
    "ambiguous header": ("64,16,32\n.5,.6,.7\n.8,.9,.1\n", {}, "line 1 .* names or values.*--header"),
    "gap in aligned columns": ("a  b  c\n1  2  3\n4     6\n7  8  9\n", {}, "line 3 has 2 value.*which cell is empty"),
    "long row": ("a,b\n1,2\n3,4,5\n6,7\n", {}, "line 3 has 3 value"),
    "short header": ("a,b\n120,5,3\n140,2,1\n", {}, "line 2 has 3 value"),
    "late long row": ("a,b\n" + "1,2\n" * 1000 + "3,4,5\n", {}, "line 1002 has 3 value"),
    "open quote": ('a,b\n1,x\n2,"y\n3,z\n', {}, "line 3 opens a quote"),
    "two open quotes": ('a,b\n1,x\n2,"y\n3,"z\n4,w\n', {}, "line 3 opens a quote"),
    "rare separator": ("a:b\n1:2\n", {}, "--separator"),
    "wrong encoding": (TEXT.encode("cp1252"), {"encoding": "utf-8"}, "line 2 is not utf-8"),
    "two encodings": (BYTES.replace("ü".encode(), b"\xfc", 1), {}, "line 4 is UTF-8 and line 2 is not.*--encoding"),
    "cp1251": (column(*["Москва", "Пермь"] * 20).encode("cp1251"), {}, "--encoding"),
    "shift-jis": (column(*["東京都", "大阪府"] * 20).encode("shift_jis"), {}, "--encoding"),
    "gbk": (column(*["北京市", "上海市"] * 20).encode("gbk"), {}, "--encoding"),
    "header past the end": (TEXT, {"header": 9}, "line 9 holds no names"),
    "empty": (" \n", {}, "empty"),
    "only a header": ("a,b\n", {}, "no rows"),
    "binary": (bytes(range(256)), {}, "not CSV"),
    "pickle": (pickle.dumps(CLEAN), {}, "pickle"),
    "json": (CLEAN.to_json(orient="records"), {}, "JSON"),
    "cut gzip": (gzip.compress(BYTES)[:-20], {}, "damaged"),
    "cut parquet": (CLEAN.to_parquet()[:-20], {}, "damaged"),
    "cut xlsx": (xlsx(data=CELLS)[:-200], {}, "damaged"),
    "two tables": (zipped({"a.csv": BYTES, "b.csv": BYTES}), {}, "a.csv, b.csv"),
    "unknown sheet": (xlsx(data=CELLS), {"sheet": "date"}, "Did you mean 'data'"),
    "nested": (parquet(a=[[1], [2]]), {}, "'a' is nested"),
    "bytes": (parquet(a=[b"\xff"]), {}, "'a' holds binary"),
    "too wide": ("a," * 10_001, {}, "10,000 columns"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_name_the_file_and_the_cause(read, name):
    content, options, cause = REFUSALS[name]
    with pytest.raises(InputError, match=f"table.bin: .*{cause}"):
        read(content, **options)


def test_missing_files_and_folders_are_refused(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_table(path)


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda content: zipped({"a.csv": content}),
        lambda content: zipped({"[Content_Types].xml": content}),
    ],
)
def test_bombs_are_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "BYTES_ALWAYS_UNPACKED", 1000)
    with pytest.raises(InputError, match="200 times its size"):
        read(pack(b"0" * 10**6))


@pytest.mark.parametrize("form", ["clean", "parquet", "xlsx"])
@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ROWS", "MOST_COLUMNS", "MOST_FIELDS"])
def test_limits_hold_in_every_format(read, monkeypatch, limit, form):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match="limit of 3 "):
        read(FORMS[form])


def test_parquet_types(read):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["a", None], categories=["z", "a"]),
            "level": pd.Categorical([3, 4]),
            "flag": [True, False],
            "count": pd.array([1, None], dtype="Int8"),
            "single": np.array([0.1, 1.234], dtype=np.float32),
            "price": [decimal.Decimal("1.250"), None],
            "day": [datetime.date(2024, 1, 31), None],
            "time": pd.to_datetime(["2024-01-31 10:30", "2024-02-01 00:00"]),
            "nothing": [None, None],
        },
        index=pd.Index(["x", "y"], name="who"),
    )
    columns = {
        "who": ["x", "y"],
        "kind": ["a", NAN],
        "level": [3, 4],
        "flag": ["True", "False"],
        "count": [1, NAN],
        "single": [0.1, 1.234],
        "price": [1.25, NAN],
        "day": ["2024-01-31", NAN],
        "time": ["2024-01-31 10:30:00", "2024-02-01"],
        "nothing": [NAN, NAN],
    }
    assert_holds(read(frame.to_parquet()), columns)
    assert_holds(read(pd.DataFrame({"x": [5, 6]}).rename_axis("run").to_parquet()), {"run": [0, 1], "x": [5, 6]})
    assert_holds(read(parquet(a=["x", "y", "x"], b=[1, 2, 3])), {"a": ["x", "y", "x"], "b": [1, 2, 3]})


def test_floats_survive_exactly_across_chunks(read):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 90)) * 10.0 ** random.integers(-30, 30, 90)).add_prefix("x")
    assert_holds(read(frame.to_csv(index=False)), frame)
    assert_holds(read(frame.iloc[:50].to_parquet()), frame.iloc[:50])


def test_only_assumptions_are_logged(read, caplog):
    caplog.set_level(logging.INFO, "dlqa_core.data.table_files")
    for form in ("clean", "decimal commas", "parquet", "xlsx"):
        read(FORMS[form])
    assert not caplog.messages
    read(FORMS["title"])
    read(FORMS["letter case"])
    read("1,2\n3,4\n")
    assert read(xlsx(first=[["a", "b"], [1, 2], [3, 4]], second=CELLS), ["pay"]).equals(CLEAN)
    for note in ("above line 3", "'MALE' into 'Male'", "no header", "sheet 'second', not 'first'"):
        assert note in caplog.text


def test_the_reader_needs_neither_torch_nor_ray():
    code = "import sys, dlqa_core.data.table_files; sys.exit('torch' in sys.modules or 'ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
