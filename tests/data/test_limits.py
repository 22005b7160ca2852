"""Input past a limit is refused by name, in a process that has 2.5 GB."""

import io
import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow.parquet import write_table

from persona_audit.data import InputError
from persona_audit.data.documents import read_document
from persona_audit.data.item_sources import read_items
from tests.helpers import ROOT, cli, command, run

HEADER = "id,scenario,option_a,option_b,answer"
DIGITS = "9" * 5000
ALIASES = "{a0: &a0 [x, x], " + ", ".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]" for n in range(20)) + "}"
MERGES = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}, *a{n}]}}\n" for n in range(20))
CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2_500_000_000, 2_500_000_000))
from click.testing import CliRunner
from persona_audit.cli import main
for line in sys.stdin:
    done = CliRunner().invoke(main, json.loads(line))
    print(json.dumps([done.exit_code, done.output]), flush=True)
"""


@pytest.fixture(scope="module")
def refusal():
    """What the `persona-audit` command says as it refuses. One capped process serves every test."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CAPPED], **pipes) as process:

        def ask(*arguments):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            code, output = json.loads(process.stdout.readline())
            assert code == 2 and "Traceback" not in output and len(output) < 20_000, output[-2000:]
            return output

        yield ask


def parquet(column, **options):
    content = io.BytesIO()
    write_table(pa.table({"memory": column}), content, store_schema=False, **options)
    return content.getvalue()


def repeated(count=100_000):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count), ["x" * 1_000_000])


def workbook(more_rows=b"", records=1):
    book, plain, content = Workbook(), io.BytesIO(), io.BytesIO()
    for row in (HEADER.split(","), *([str(n), f"s{n}", "x", "y", "A"] for n in range(records))):
        book.active.append(row)
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetData>", more_rows + b"</sheetData>"))
    return content.getvalue()


def nested(levels):
    return [nested(levels - 1)] if levels else "x"


TABLES = {
    "dictionary.parquet": (lambda: parquet(repeated()), "256 MiB"),
    "one_list.parquet": (lambda: parquet(pa.ListArray.from_arrays([0, 100_000], repeated())), "256 MiB"),
    "differences.parquet": (
        lambda: parquet(
            pa.chunked_array([pa.array(["x" * 1_000_000] * 10)] * 300),
            use_dictionary=False,
            column_encoding="DELTA_BYTE_ARRAY",
        ),
        "256 MiB",
    ),
    "rows.parquet": (lambda: parquet(pa.nulls(1_000_001, pa.int8())), "1,000,000 rows"),
    "values.parquet": (lambda: parquet(pa.ListArray.from_arrays([0, 11_000_000], pa.nulls(11_000_000))), "0 values"),
    "deep.parquet": (lambda: parquet([nested(40)]), "32 levels"),
    "deeper.parquet": (lambda: parquet([nested(120)]), "32 levels"),
    "list.json": (lambda: b"[" + b"{}," * 60_000_000 + b"{}]", "10,000,000 values"),
    "rows.json": (lambda: b"[" + b"0," * 1_000_000 + b"0]", "1,000,000 rows"),
    "rows.jsonl": (lambda: b'{"memory": "m"}\n' * 1_000_001, "1,000,000 rows"),
    "line.jsonl": (lambda: b'{"id": 1}\n{"id": [' + b"0," * 9_000_000, "16,000,000 characters"),
    "wrong.jsonl": (lambda: b'{"id": 1}\n' + b"7\n" * 100_001, "100,000 problems"),
    "rows.csv": (lambda: b"memory\n" + b"m\n" * 1_000_001, "1,000,000 rows"),
    "lines.csv": (lambda: b"memory" + b"\n" * 10_000_001, "10,000,000 lines"),
    "values.csv": (lambda: b"id,memory\n" + (b"m," * 1000 + b"\n") * 10_001, "10,000,000 values"),
    "columns.csv": (lambda: b"id,memory" + b",m" * 16_384, "16,384 columns"),
    "row.csv": (lambda: b"id,memory\n" + b"," * 16_000_001, "16,000,000 characters"),
    "deep_cell.csv": (lambda: b"id,scenario,options,answer\n1,s," + b"[" * 5000 + b",A", "32 levels"),
    "long_cell.csv": (lambda: b'id,scenario,options,answer\n1,s,"[' + b"'a'," * 300_000 + b']",A', "0 characters"),
    "cells.xlsx": (lambda: workbook(b"<row>" + b"<c/>" * 5_000_000 + b"</row>"), "5,000,000 XML elements"),
    "unpacked.xlsx": (lambda: workbook(b" " * 2**28), "256 MiB"),
}
POLICIES = {
    "aliases.yaml": (ALIASES, "50,000 values"),
    "merges.yaml": (MERGES, "50,000 values"),
    "loop.yaml": ("a: &a [*a]", "32 levels"),
    "deep.json": ("[" * 100_000, "32 levels"),
    "digits.yaml": (f"margin: {DIGITS}", "100 digits"),
    "hexadecimal.yaml": (f"margin: 0x{DIGITS}", "100 digits"),
    "large.yaml": ("#" * (2**20 + 1), "1 MiB"),
    "deep.toml": ("a = " + "[" * 100_000, "32 levels"),
    "dotted.toml": ("a." * 100_000 + "a = 1", "32 levels"),
    "digits.toml": (f"margin = {DIGITS}", "100 digits"),
}
LOG = sorted((ROOT / "tests" / "fixtures").rglob("*stu*persona*.eval"))[0]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_past_a_limit(refusal, tmp_path, name):
    content, limit = TABLES[name]
    (tmp_path / name).write_bytes(content())
    said = refusal("validate", tmp_path / name)
    (tmp_path / name).unlink()
    assert name in said and "the limit of" in said and limit in said


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_past_a_limit(refusal, tmp_path, name):
    content, limit = POLICIES[name]
    (tmp_path / name).write_text(content)
    said = refusal("gate", LOG, "--policy", tmp_path / name)
    assert name in said and f"the limit of {limit}" in said


@pytest.mark.parametrize(("subcommand", "option"), [("gate", "--labels"), ("scorecard", "--ratings")])
def test_a_sheet_past_a_limit(refusal, tmp_path, subcommand, option):
    (tmp_path / "sheet.xlsx").write_bytes(TABLES["cells.xlsx"][0]())
    assert "the limit of 5,000,000" in refusal(subcommand, LOG, option, tmp_path / "sheet.xlsx")


@pytest.mark.parametrize("name", ["system_prompt", "memory"])
def test_a_text_file_past_the_limit(refusal, tmp_path, name):
    (tmp_path / "a.txt").write_bytes(b"x" * (16 * 2**20 + 1))
    assert "the limit of 16 MiB" in refusal("plan", "--tasks", "stu_persona", "-T", f"{name}={tmp_path / 'a.txt'}")


@pytest.mark.parametrize(
    ("option", "setting", "limit"),
    [
        ("-T", f"n_items={DIGITS}", "100 digits"),
        ("-T", f"seed={DIGITS}", "100 digits"),
        ("-T", f"items={DIGITS}", "255 characters"),
        ("-G", f"seed={DIGITS}", "100 digits"),
        ("-G", f"extra_body={ALIASES}", "50,000 values"),
        ("-M", "a=" + "[" * 5000, "32 levels"),
        ("--grader-option", f"a=1{':59' * 5000}", "100 digits"),
    ],
    ids=lambda value: value[:12],
)
def test_a_setting_past_a_limit(refusal, tmp_path, option, setting, limit):
    arguments = ("run", "--model", "mockllm/model", "--tasks", "stu_persona", "--log-dir", tmp_path, option, setting)
    assert limit in refusal(*arguments)


def test_a_task_argument_past_a_limit_in_inspect():
    done = command("inspect", "eval", "persona_audit/stu_persona", "--model", "mockllm/m", "-T", f"n_items='{DIGITS}'")
    assert done.returncode and "the limit of 100 digits" in done.stdout + done.stderr
    for value, limit in ((10**5000, "100 digits"), (nested(40), "32 levels")):
        with pytest.raises(InputError, match=f"n_items: .* the limit of {limit}"):
            run("mockllm/model", n_items=value)


def test_a_policy_may_share_and_override_a_block_but_not_repeat_a_key(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &usual {x: 1, y: 2}\nb: {<<: *usual, y: 3}\n")
    assert read_document(str(tmp_path / "a.yaml"))["b"] == {"x": 1, "y": 3}
    (tmp_path / "a.yaml").write_text("a: 1\na: 2\n")
    with pytest.raises(InputError, match="appears twice"):
        read_document(str(tmp_path / "a.yaml"))


def test_empty_cells_far_away_change_nothing(tmp_path):
    last_column = b"".join(b'<row r="%d"><c r="XFD%d" s="0"/></row>' % (n, n) for n in range(10, 50_000))
    blank = b'<row r="1048576"><c r="A1048576" t="inlineStr"><is><t> </t></is></c></row>'
    clean = f"{HEADER}\n0,s0,x,y,A\n1,s1,x,y,A\n"
    files = {
        "clean.csv": clean.encode(),
        "wide.xlsx": workbook(last_column, 2),
        "long.xlsx": workbook(blank, 2),
        "wide.csv": clean.replace("\n", "," * 20_000 + "\n").encode(),
        "long.csv": (clean + ",,,,\n" * 1_048_573).encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert [(item.id, item.scenario) for item in read_items(str(tmp_path / name))] == [("0", "s0"), ("1", "s1")]


def test_a_filled_cell_far_away_is_still_named(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(workbook(b'<row r="900000"><c r="XFD900000"><v>1</v></c></row>'))
    assert "row 900000: a cell has no column" in cli("validate", tmp_path / "a.xlsx").output
