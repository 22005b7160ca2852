"""Commands about users' own files."""

import click


@click.command()
@click.argument("file")
@click.option(
    "--columns",
    metavar="OURS=YOURS,...",
    help="Name your column for each of ours, as a task's `columns` argument does.",
)
def validate(file: str, columns: str | None) -> None:
    """Check a file of items or personas.

    It also warns of flaws that could skew a result, such as a right answer that is usually the longest option.
    It exits 0 if tasks can read the file, with or without warnings, and 2 if not.
    """
    from persona_audit.data.columns import column_map
    from persona_audit.reports.escaping import printable
    from persona_audit.study.validate import validate as check

    summary, warnings = check(file, column_map(columns))
    click.echo(printable("\n".join([f"Valid: {summary}.", *(f"Warning: {warning}." for warning in warnings)])))
