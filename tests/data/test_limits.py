"""Input past a limit is refused by name. Small files that unpack to gigabytes meet a process that has 2.5 GB."""

import io
import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow.parquet import write_table

from persona_audit.data import InputError, limits, table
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


@pytest.fixture
def lower(monkeypatch):
    """Lowers a limit in each module that has imported it."""

    def patch(limit, value):
        holders = [module for name, module in sys.modules.items() if name.startswith("persona_audit.data.")]
        holders = [module for module in holders if limit in vars(module)]
        assert holders
        for module in holders:
            monkeypatch.setattr(module, limit, value)

    return patch


def refused(*arguments):
    done = cli(*arguments)
    assert done.exit_code == 2 and "Traceback" not in done.output, done.output
    return done.output


def parquet(column, **options):
    content = io.BytesIO()
    write_table(pa.table({"memory": column}), content, store_schema=False, **options)
    return content.getvalue()


def repeated():
    return pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), ["x" * 1_000_000])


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


def far_right(rows):
    return b"".join(b'<row r="%d"><c r="XFD%d" s="0"/></row>' % (n, n) for n in range(10, 10 + rows))


BOMBS = {
    "dictionary.parquet": (lambda: parquet(repeated()), "256 MiB"),
    "one_list.parquet": (lambda: parquet(pa.ListArray.from_arrays([0, 100_000], repeated())), "256 MiB"),
    "deep.parquet": (lambda: parquet([nested(40)]), "32 levels"),
    "deeper.parquet": (lambda: parquet([nested(120)]), "32 levels"),
    "line.jsonl": (lambda: b'{"id": 1}\n{"id": [' + b"0," * 8_000_000, "16,000,000 characters"),
    "row.csv": (lambda: b"id,memory\n" + b"," * 16_000_001, "16,000,000 characters"),
    "columns.csv": (lambda: b"id,memory" + b",m" * 16_384, "16,384 columns"),
    "deep_cell.csv": (lambda: b"id,scenario,options,answer\n1,s," + b"[" * 5000 + b",A", "32 levels"),
    "wide_row.xlsx": (lambda: workbook(b"<row>" + b"<c/>" * 600_000 + b"</row>"), "16,384 columns"),
}
# Each file, the limit to lower, its new value, and what the refusal counts.
TABLES = {
    "differences.parquet": (
        lambda: parquet(["x" * 10_000] * 300, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
        "MAX_BYTES",
        2**20,
        "1 MiB",
    ),
    "rows.parquet": (lambda: parquet(pa.nulls(101, pa.int8())), "MAX_ROWS", 100, "100 rows"),
    "values.parquet": (lambda: parquet([[None] * 101]), "MAX_VALUES", 100, "100 values"),
    "rows.json": (lambda: b"[" + b"0," * 100 + b"0]", "MAX_ROWS", 100, "100 rows"),
    "rows.jsonl": (lambda: b'{"memory": "m"}\n' * 101, "MAX_ROWS", 100, "100 rows"),
    "wrong.jsonl": (lambda: b'{"id": 1}\n' + b"7\n" * 201, "_PROBLEMS_READ", 200, "200 problems"),
    "rows.csv": (lambda: b"memory\n" + b"m\n" * 101, "MAX_ROWS", 100, "100 rows"),
    "lines.csv": (lambda: b"memory" + b"\n" * 101, "MAX_LINES", 100, "100 lines"),
    "values.csv": (lambda: b"id,memory\n" + (b"m," * 10 + b"\n") * 11, "MAX_VALUES", 100, "100 values"),
    "long_cell.csv": (
        lambda: b'id,scenario,options,answer\n1,s,"[' + b"'a'," * 30 + b']",A',
        "MAX_LIST_CHARACTERS",
        100,
        "100 characters",
    ),
    "elements.xlsx": (lambda: workbook(b"<row/>" * 1000), "MAX_WORKBOOK_ELEMENTS", 1000, "1,000 XML elements"),
    "unpacked.xlsx": (lambda: workbook(b" " * 2**20), "MAX_BYTES", 2**20, "1 MiB"),
    "rows.xlsx": (lambda: workbook(records=101), "MAX_ROWS", 100, "100 rows"),
    "far_down.xlsx": (lambda: workbook(b'<row r="99999999999"/>'), "MAX_SHEET_ROWS", 100, "100 rows in a sheet"),
    "far_right.xlsx": (lambda: workbook(far_right(10)), "MAX_WORKBOOK_CELLS", 100_000, "100,000 cells"),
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


def test_the_manual_states_the_real_limits():
    manual = (ROOT / "docs" / "reference" / "formats.md").read_text("utf-8")
    for statement in (
        f"A file of records | {limits.MAX_BYTES / 2**20:g} MiB",
        f"| {limits.MAX_ROWS:,} rows, {limits.MAX_COLUMNS:,} columns and {limits.MAX_VALUES:,} values",
        f"| {limits.MAX_LINES:,} lines",
        f"up to {limits.MAX_ROW_CHARACTERS:,} characters",
        f"| {limits.MAX_WORKBOOK_ELEMENTS:,} XML elements",
        f" {limits.MAX_SHEET_ROWS:,} rows in a sheet. {limits.MAX_WORKBOOK_CELLS:,} cells",
        f"in a cell | {limits.MAX_LIST_CHARACTERS:,} characters",
        f"memory template | {limits.MAX_TEXT_BYTES / 2**20:g} MiB",
        f"a track | {limits.MAX_SETTINGS_BYTES / 2**20:g} MiB",
        f"| {limits.MAX_SETTINGS_VALUES:,} values",
        f"| {limits.MAX_DIGITS} digits",
        f"| {limits.MAX_DEPTH} levels",
        f"stops after {table._PROBLEMS_READ:,} problems",
    ):
        assert statement in manual


@pytest.mark.parametrize("name", BOMBS)
def test_a_table_past_a_real_limit(refusal, tmp_path, name):
    content, limit = BOMBS[name]
    (tmp_path / name).write_bytes(content())
    said = refusal("validate", tmp_path / name)
    assert name in said and f"the limit of {limit}" in said


@pytest.mark.parametrize("name", TABLES)
def test_a_table_past_a_limit(lower, tmp_path, name):
    content, limit, value, counted = TABLES[name]
    (tmp_path / name).write_bytes(content())
    lower(limit, value)
    said = refused("validate", tmp_path / name)
    assert name in said and f"the limit of {counted}" in said


def test_the_values_of_a_long_json_list_are_counted_before_it_is_parsed(lower, tmp_path):
    (tmp_path / "a.json").write_text("[" + "{}," * 101 + "never parsed")
    lower("MAX_VALUES", 100)
    lower("MAX_ROW_CHARACTERS", 100)
    assert "a.json: holds more than the limit of 100 values" in refused("validate", tmp_path / "a.json")


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_past_a_limit(refusal, tmp_path, name):
    content, limit = POLICIES[name]
    (tmp_path / name).write_text(content)
    said = refusal("gate", LOG, "--policy", tmp_path / name)
    assert name in said and f"the limit of {limit}" in said


@pytest.mark.parametrize(("subcommand", "option"), [("gate", "--labels"), ("scorecard", "--ratings")])
def test_a_sheet_past_a_limit(lower, tmp_path, subcommand, option):
    (tmp_path / "sheet.xlsx").write_bytes(workbook(b"<row/>" * 1000))
    lower("MAX_WORKBOOK_ELEMENTS", 1000)
    assert "the limit of 1,000 XML elements" in refused(subcommand, LOG, option, tmp_path / "sheet.xlsx")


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


def test_empty_cells_far_away_change_nothing(lower, tmp_path):
    lower("MAX_ROWS", 100)
    lower("MAX_VALUES", 100)
    blank = b'<row r="1048576"><c r="A1048576" t="inlineStr"><is><t> </t></is></c></row>'
    clean = f"{HEADER}\n0,s0,x,y,A\n1,s1,x,y,A\n"
    files = {
        "clean.csv": clean.encode(),
        "wide.xlsx": workbook(far_right(200), 2),
        "long.xlsx": workbook(blank, 2),
        "wide.csv": clean.replace("\n", "," * 20_000 + "\n").encode(),
        "long.csv": (clean + ",,,,\n" * 200).encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert [(item.id, item.scenario) for item in read_items(str(tmp_path / name))] == [("0", "s0"), ("1", "s1")]


def test_a_filled_cell_far_away_is_still_named(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(workbook(b'<row r="9000"><c r="XFD9000"><v>1</v></c></row>'))
    assert "row 9000: a cell has no column" in cli("validate", tmp_path / "a.xlsx").output
