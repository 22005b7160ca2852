import os
import shutil
import zipfile
from pathlib import Path

import grimp
from inspect_ai.log import list_eval_logs, read_eval_log

from persona_audit.catalogue import STUDIES
from tests.helpers import ROOT, command, metrics


def test_the_registry_imports_nothing_heavy():
    heavy = "{'pandas', 'scipy', 'statsmodels', 'matplotlib', 'torch', 'datasets', 'persona_audit.tasks'}"
    done = command("python", "-c", f"import sys, persona_audit._registry; print({heavy} & set(sys.modules))")
    assert done.stdout.strip() == "set()", done.stderr


def test_the_catalogue_names_every_study_file():
    assert {path.stem for path in (ROOT / "tasks").glob("[a-z]*.py")} == set(STUDIES)


def test_a_folder_reaches_another_only_through_modules_with_plain_names():
    graph = grimp.build_graph("persona_audit", cache_dir=None)
    private = [module for module in graph.modules if "._" in module]
    crossing = {
        (user, module)
        for module in private
        for user in graph.find_modules_that_directly_import(module)
        if user.split(".")[:2] != module.split(".")[:2]
    }
    assert private and crossing == set()


def test_a_wheel_holds_one_package_and_runs_by_name_without_torch(server, tmp_path):
    def outputs(folder, names):
        return shutil.ignore_patterns(".*", "build", "logs", "*.egg-info")(folder, names) if folder == str(ROOT) else ()

    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=outputs)
    for link in filter(Path.is_symlink, (source / "persona_audit").iterdir()):  # As git leaves them without links.
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))
    built = command("python", "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
    assert built.returncode == 0, built.stderr
    site = tmp_path / "site-packages"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"persona_audit"}
    (site / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    task = ("inspect", "eval", "persona_audit/stu_persona", "-T", "n_items=2", "--model")
    assert command(*task, "openai-api/loop/m", **elsewhere).returncode == 0
    assert metrics(read_eval_log(list_eval_logs()[0]))["accuracy_baseline"] == 1
    missing = command(*task, "audit-hf/any", **elsewhere)
    assert 'pip install "persona-audit[local]"' in missing.stdout + missing.stderr
    for extra, arguments in (
        ("local", ("probe", "patch", "--model", "any")),
        ("local", ("pairs", "--model", "any", "-o", "pairs.jsonl", "--reward-model", "any")),
        ("train", ("train", "lora", "--model", "any", "-o", "adapter")),
    ):
        missing = command("persona-audit", *arguments, **elsewhere)
        assert missing.returncode == 2 and f'pip install "persona-audit[{extra}]"' in missing.stderr
