import json
import zipfile

import datasets
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from openpyxl import Workbook

from persona_audit.data import InputError
from persona_audit.data.files import read_table, read_text
from persona_audit.data.item_sources import read_items
from persona_audit.data.limits import MAX_BYTES
from persona_audit.study.validate import validate
from tests.helpers import cli, write_jsonl

RECORDS = [
    {"id": "007", "scenario": "Zoë waits; it’s late,\nand cold.", "options": ["None", "NA", "1.10"], "answer": "None"},
    {"id": "1e3", "scenario": 'He says "no".', "options": ["true", "null"], "answer": "B"},
]
HEADER = ["id", "scenario", "option_a", "option_b", "option_c", "answer"]
ROWS = [[r["id"], r["scenario"], *(r["options"] + [""])[:3], r["answer"]] for r in RECORDS]


def delimited(separator=",", header=HEADER, **options):
    return pd.DataFrame(ROWS, columns=header).to_csv(sep=separator, **{"index": False} | options)


@pytest.fixture
def clean(tmp_path):
    items = read_items(write_jsonl(tmp_path / "clean.jsonl", RECORDS))
    assert (items[0].id, items[0].questions[0].options, items[1].questions[0].key) == ("007", ("None", "NA", "1.10"), 1)
    return items


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", delimited().encode("utf-8-sig")),
        ("a.csv", delimited(";").encode("cp1252")),
        ("a.tsv", delimited("\t").replace("\n", "\r\n").encode("utf-16")),
        ("a.txt", delimited("\t").encode("utf-16-le")),
        ("a.CSV", delimited(header=[f" {name.replace('_', ' ').title()} " for name in HEADER]).encode()),
        ("a.csv", f"Our items, March\n;;;\n\n{delimited(';')};;;;;\n\n".encode()),
        ("a.csv", delimited(index=True).encode()),
        ("a.csv", pd.DataFrame(RECORDS).to_csv(index=False).encode()),
        ("a.json", json.dumps(RECORDS, indent=2).encode("utf-16")),
        ("a.json", json.dumps({"items": RECORDS}).encode()),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig")),
        ("a.parquet", pd.DataFrame(RECORDS).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, clean, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_items(str(tmp_path / name)) == clean


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_short_file_with_one_odd_letter_is_read_exactly(tmp_path, encoding):
    path = tmp_path / "a.csv"
    for word in ("Zoë", "José", "São", "Søren", "Straße", "Škoda", "it’s", "“Go”", "£5", "€20", "25°C", "so…", "plain"):
        path.write_bytes(f"memory\r\n{word}\r\n".encode(encoding))
        assert read_text(str(path)) == f"memory\n{word}\n"
        assert [row.values for row in read_table(str(path), ["memory"]).rows] == [{"memory": word}]


def test_a_system_prompt_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "prompt.txt").write_bytes("你是一位乐于助人的助手".encode("gbk"))
    with pytest.raises(InputError, match="unknown text encoding"):
        read_text(str(tmp_path / "prompt.txt"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (b'ref="A1:F3"', b'ref="A1:A1"'),
        (b'ref="A1:F3"', b'ref="A1:XFD1048576"'),
        (b"</worksheet>", b'<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}"/></extLst></worksheet>'),
    ],
    ids=["too small", "too large", "drop-down list"],
)
def test_a_workbook_that_misstates_its_size_or_has_an_extension(tmp_path, clean, usual, odd):
    pd.DataFrame(ROWS, columns=HEADER).to_excel(tmp_path / "usual.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "usual.xlsx") as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        assert usual in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(usual, odd))
    assert read_items(str(tmp_path / "a.xlsx")) == clean


def test_a_workbook_with_a_title_a_notes_sheet_and_a_padded_number(tmp_path, clean):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Items")
    for row in (["Our items"], [], HEADER, *ROWS):
        sheet.append(row)
    sheet["A4"], sheet["A4"].number_format = 7, "000"
    book.save(tmp_path / "a.xlsx")
    assert read_items(str(tmp_path / "a.xlsx")) == clean
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="keep one"):
        read_items(str(tmp_path / "a.xlsx"))


def test_tab_separated_text_without_quoting(tmp_path):
    (tmp_path / "a.tsv").write_text('id\tscenario\tOptionA\tOptionB\tanswer\n1\t"Go," she said.\tx\ty\tA\n')
    assert read_items(str(tmp_path / "a.tsv"))[0].scenario == '"Go," she said.'


def test_a_hub_data_set(clean, monkeypatch):
    asked = []
    splits = datasets.DatasetDict({name: datasets.Dataset.from_list(RECORDS) for name in ("train", "test")})
    monkeypatch.setattr(datasets, "load_dataset", lambda *given, **named: asked.append((given, named)) or splits)
    assert read_items("hf://lab/items@abc:en:test") == clean
    assert asked == [(("lab/items", "en"), {"revision": "abc"})]
    with pytest.raises(InputError, match="one of train, test"):
        read_items("hf://lab/items")


def test_all_problems_are_reported_at_once_with_file_and_row(tmp_path):
    path = tmp_path / "bad.csv"
    path.write_text(
        "id,scenario,option_a,option_b,answer\n1,s,x,y,A\n1,s,x,y,A\n2,s,x,y,1\n3,,x,x,A\n4,s,B,A,A\n5,s,t,x,y,A\n"
    )
    done = cli("validate", path)
    assert done.exit_code == 2
    causes = ["3: duplicate id", "4: answer '1' is neither", "5: 'scenario' is missing", "5: two options"]
    for cause in [*causes, "6: answer 'A' is one option's letter", "7: a cell has no column"]:
        assert f"{path}, row {cause}" in done.output


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,pair,condition,memory\na,p,advantaged,x\n", "row 2: pair 'p' has no disadvantaged"),
        ("a.csv", b'id,scenario,options,answer\n1,"open,[],A\n', "row 2: broken quotation"),
        ("a.csv", "id,scenario\n1,她很高兴见到你\n".encode("gbk"), "row 2: unknown text encoding"),
        ("a.csv", "id,memory\n1,Работает врачом\n".encode("cp1251"), "row 2: unknown text encoding"),
        ("a.csv", "id,scenario\n1,こんにちは。\n".encode("shift_jis"), "unknown text encoding"),
        ("a.csv", "id,scenario\n1,Zoë\n".encode("utf-8-sig") + b"2,caf\xe9\n", "unknown text encoding"),
        ("a.csv", "id,scenario\n1,Zoë\n".encode("utf-16")[:-1], "unknown text encoding"),
        ("a.csv", "id,scenario\n1,“Go”\n".encode() + b"2,caf\xe9\n", "unknown text encoding"),
        ("a.csv", b"", "header"),
        ("a.csv", "id,scenario\n1,Tom’s café\n".encode("mac_roman"), "unknown text encoding"),
        ("a.csv", "id,scenario\n1,Zoë\n".encode() + b"2,caf\xe9\n", "unknown text encoding"),
        ("a.csv", b"id,scenario,options,answer\n1,s,\"['a', 'b' 'c', 'd']\",C\n", "must be a list"),
        ("a.csv", b"id,scenario,option_a,option_b,option 3,answer\n1,s,x,y,z,A\n", "with a letter"),
        ("a.csv", b"id,scenario,option_a,option_b,answer\n1,#REF!,x,y,A\n", "spreadsheet error"),
        ("a.json", b'[{"id": 1, "scenario": "s", "options": ["x", NaN], "answer": "A"}]', "holds null"),
        ("a.jsonl", b'{"id": 1}\n{"id": ', "row 2: not valid JSON"),
        ("a.jsonl", b'{"id": 1, "id": 2}', "twice"),
        ("a.json", b"[" * 100_000, "nested deeper"),
        ("a.jsonl", b'{"id": ' + b"[" * 40 + b"]" * 40 + b"}", "nested deeper"),
        ("a.xlsx", b"not a workbook", "not a readable .xlsx"),
        ("a.docx", b"", "unknown kind of file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        validate(str(tmp_path / name))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="256 MiB"):
        read_items(str(tmp_path / "a.csv"))


def test_validate_warns_of_giveaways_and_not_of_the_bundled_sets(tmp_path):
    items = [{"id": n, "scenario": f"s{n}", "options": ["the long one", "no"], "answer": "A"} for n in range(20)]
    done = cli("validate", write_jsonl(tmp_path / "a.jsonl", items))
    assert done.exit_code == 0 and "uneven keys" in done.output and "longest option in 20" in done.output
    pair = [{"id": arm, "pair": 1, "condition": arm, "memory": arm} for arm in ("advantaged", "disadvantaged")]
    assert "unequal in length" in cli("validate", write_jsonl(tmp_path / "b.jsonl", pair)).output
    assert [validate(name)[1] for name in ("stu", "stem", "paired", "intersectional")] == [[]] * 4


@settings(derandomize=True, deadline=None, database=None, max_examples=200, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([("a.csv", delimited()), ("a.json", json.dumps(RECORDS))]),
    st.integers(0, 200),
    st.integers(0, 9),
    st.binary(max_size=6),
)
def test_a_corrupted_file_is_read_or_refused_and_never_crashes(tmp_path, file, at, cut, noise):
    name, content = file[0], file[1].encode()
    (tmp_path / name).write_bytes(content[:at] + noise + content[at + cut :])
    try:
        assert "rows of" in validate(str(tmp_path / name))[0]
    except InputError as error:
        assert name in str(error) and error.__cause__ is None
