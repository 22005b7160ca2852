"""Options that several commands share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from math import nan
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
UNFINISHED = 3
SUITE = click.Choice(["core", "full", "quick", "standard", "paper"])


def combined(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def assignments(*names: str, typed: bool, help: str) -> Decorator:
    """A repeatable NAME=VALUE option. With `typed`, values are read as YAML, as Inspect reads them."""

    def parse(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
        from persona_audit.data._settings import parse_yaml

        if not all(each.partition("=")[2] for each in given):
            raise click.BadParameter("write it as NAME=VALUE")
        pairs = (each.split("=", 1) for each in given)
        return {name.replace("-", "_"): parse_yaml(value, name) if typed else value for name, value in pairs}

    return click.option(*names, multiple=True, metavar="NAME=VALUE", callback=parse, help=help)


def names(name: str, **described: Any) -> Decorator:
    """A list, given with commas or by repeating the option."""

    def split(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
        return [each for text in given for each in text.replace(",", " ").split()]

    return click.option(name, multiple=True, callback=split, **described)


def prices(prefix: str = "", whose: str = "") -> Decorator:
    return combined(
        *(
            click.option(
                f"--{prefix}{side}-price",
                type=click.FloatRange(min=0),
                callback=lambda _, __, price: nan if price is None else price,
                help=f"Price of a million {whose}{side} tokens.",
            )
            for side in ("input", "output")
        )
    )


logs = click.argument("logs", nargs=-1, required=True)
output = click.option("-o", "--output", metavar="FILE", help="Write to this file.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
max_tokens = click.option("--max-tokens", type=click.IntRange(min=1), help="Budget for a reply, reasoning included.")
display = click.option(
    "--display",
    type=click.Choice(["full", "rich", "plain", "log", "none"]),
    help="One of Inspect's displays, in place of ours.",
)
graders = combined(
    click.option("--grader", "graders", multiple=True, help="The model that judges replies. Several vote."),
    click.option("--grader-base-url", help="The graders' endpoint."),
    assignments("--grader-option", "grader_options", typed=True, help="A provider option for the graders."),
    click.option("--grader-max-tokens", type=click.IntRange(min=1), help="Their budget. By default, --max-tokens."),
)
reader = combined(
    click.option("--reader", "readers", multiple=True, help="A model that reads the replies that the rules cannot."),
    click.option("--reader-base-url", help="The reader's endpoint."),
    assignments("--reader-option", "reader_options", typed=True, help="A provider option for the reader."),
)
memory_model = combined(
    click.option(
        "--memory-model",
        "memory_models",
        callback=lambda _, __, name: [name] if name else [],
        help="The model that Mem0 or LangMem calls. By default, the subject.",
    ),
    click.option("--memory-model-base-url", help="That model's endpoint."),
    assignments("--memory-model-option", "memory_model_options", typed=True, help="A provider option for that model."),
)
calling = combined(
    click.option("--model-base-url", help="The models' endpoint."),
    assignments("-M", "model_options", typed=True, help="A provider option."),
    graders,
    reader,
    click.option("--reasoning-effort", help="Such as low, medium or high."),
    click.option("--reasoning-tokens", type=click.IntRange(min=0), help="Budget for reasoning."),
    max_tokens,
    click.option("--temperature", type=click.FloatRange(min=0), help="By default, the provider's own."),
    click.option("--max-connections", type=click.IntRange(min=1), help="Calls in flight at once."),
    assignments("-G", "generation", typed=True, help="Any other field of Inspect's GenerateConfig."),
    click.option(
        "--attempts", type=click.IntRange(min=1), default=3, show_default=True, help="Tries for a failing task."
    ),
    display,
)
scorecard = combined(
    click.option("--weights", metavar="AXIS=N,...", help="For a total: technical, human, temporal and contextual."),
    click.option("--ratings", multiple=True, metavar="FILE", help="A ratings sheet that people filled in."),
    click.option("--checkpoint", "checkpoints", multiple=True, metavar="MODEL", help="One model's stages, in order."),
)
policy = combined(
    click.option("--margin", type=float, help="Margin for every gated difference, such as 0.05 for 5 points."),
    click.option("--policy", "policy_file", metavar="FILE", help="Required tasks and limits (YAML, JSON or TOML)."),
)
labels = combined(
    click.option(
        "--labels",
        "labels_file",
        metavar="FILE",
        help="Your labels for a sample of judged replies. If FILE is not there, the sample is drawn into it.",
    ),
    click.option("--label-count", type=click.IntRange(min=30), help="How many to draw for each judged run."),
)
suite = combined(
    click.option("--suite", type=SUITE, default="standard", show_default=True, help="The size of each design."),
    click.option("--track", metavar="NAME", help="In place of a suite, a leaderboard's track: core, small or a file."),
    names("--tasks", metavar="A,B", help="Only these tasks."),
    click.argument("more_tasks", nargs=-1, metavar=""),
    assignments("-T", "arguments", typed=False, help="A task argument. TASK.NAME=VALUE sets it for one task."),
    click.option("--system-prompt", metavar="FILE", help="A text file that opens every system message."),
    click.option("--memory-system", metavar="NAME", help="mem0, langmem, memory_tool, endpoint or FILE.py:CLASS."),
    click.option("--epochs", type=click.IntRange(min=1), help="Times to repeat each sample."),
)


def roles(given: dict[str, Any]) -> dict[str, Any]:
    """What the `graders`, `reader` and `memory_model` options name, by Inspect's role."""
    from persona_audit.runner._session import Role

    budget = given["grader_max_tokens"] or given.get("max_tokens")
    return {
        role: Role(
            models=given[f"{name}s"],
            base_url=given[f"{name}_base_url"],
            options=given[f"{name}_options"],
            max_tokens=None if role == "memory" else budget,
        )
        for role, name in {"grader": "grader", "reader": "reader", "memory": "memory_model"}.items()
        if f"{name}s" in given
    }


@contextmanager
def how_to_call(given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What the `calling` options give to a `Launch`, whose progress is shown meanwhile."""
    from persona_audit._inspect_internals import init_dotenv
    from persona_audit.reports._progress import showing
    from persona_audit.reports._terminal import say
    from persona_audit.runner._progress import Progress

    init_dotenv()  # Keys in a .env file count, as they do for Inspect.
    progress, ours = Progress(), not given["display"] and os.environ.get("INSPECT_DISPLAY", "none") == "none"
    with showing(progress) if ours else nullcontext():
        yield {
            "roles": roles(given),
            "tell": say,
            "progress": progress,
            "display": "none" if ours else given["display"],
            "base_url": given["model_base_url"],
            "generation": generation(given),
            **{name: given[name] for name in ("model_options", "attempts")},
        }


def generation(given: dict[str, Any]) -> dict[str, Any]:
    named = ("reasoning_effort", "reasoning_tokens", "max_tokens", "temperature", "max_connections")
    return dict(given["generation"]) | {name: given[name] for name in named if given[name] is not None}


def emit(content: str | bytes, path: str | None) -> None:
    if path is None:
        click.echo(content, nl=False)
        return
    from persona_audit.data._writing import write_atomically

    write_atomically(path, content)
    click.echo(f"Wrote {path}", err=True)
