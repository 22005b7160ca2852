"""The command that asks why a model failed, and what would fix it."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from persona_audit._cli import options
from persona_audit._cli.audit import end_if_unfinished


@click.command()
@options.logs
@click.option("--model", required=True, help="The model that the logs audited, as Inspect names it.")
@click.option("--log-dir", required=True, help="Where the new calls are kept. Give it again to resume.")
@click.option("-o", "--output", metavar="FILE", help="Write the findings to this JSON file.")
@click.option("--task", help="The study to explain. By default, the one with the worst gap.")
@click.option("--figure", help="The figure to explain. By default, the worst one.")
@click.option("--pairs", help="How many pairs to mix, those with the widest gaps first; or all; or A,B.  [default: 3]")
@click.option("--items", type=click.IntRange(min=2), help="Mix on only the first so many of the run's items.")
@click.option("--seed", type=int, help="Fixes how the entries are mixed.  [default: 0]")
@click.option("--fixes", is_flag=True, help="Also try the study's mitigations on fresh items, and rank them.")
@click.option("--try-prompt", "prompts", multiple=True, metavar="FILE", help="Rank this system prompt too. Repeatable.")
@click.option("--fix-items", type=click.IntRange(min=2), help="How many items each fix gets.  [default: 120]")
@click.option("--fresh-items", metavar="FILE", help="Items for the fixes, where the run used all of its own.")
@click.option("--dry-run", is_flag=True, help="Print the number of calls, and make none.")
@options.calling
def explain(logs: tuple[str, ...], model: str, log_dir: str, output: str | None, **given: Any) -> None:
    """Find which memory entries drive a gap, and what fixes it. This makes new calls.

    Exits 0 if the work finished, whatever it found, and 3 if not.
    """
    from persona_audit.analysis.logs._load import load_undamaged
    from persona_audit.reports._explanation import explanation_record, plan_sentences, show_explanation
    from persona_audit.reports._records import to_json
    from persona_audit.reports._terminal import say
    from persona_audit.runner._explain import Question, plan_explanation
    from persona_audit.runner._launch import Launch

    if output and (Path(output).suffix.lower() != ".json" or Path(output).is_dir()):
        raise click.UsageError("-o takes a file that ends in .json")
    given["fixes"] = given["fixes"] or any(given[name] for name in ("prompts", "fix_items", "fresh_items"))
    question = Question(**{each.name: given[each.name] for each in fields(Question) if given[each.name] is not None})
    found = plan_explanation(load_undamaged(logs), model, question)
    for line in plan_sentences(found, len(given["graders"]) or 1):
        say(line)
    if given["dry_run"]:
        return
    said = len(found.notes)
    with options.how_to_call(given) as calling:
        found.carry_out(Launch(log_dir=log_dir, models=[model], **calling))
    show_explanation(found, said)
    if output:
        options.emit(to_json(explanation_record(found)), output)
    end_if_unfinished(found.causes, log_dir)
