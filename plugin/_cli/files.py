"""Commands about users' own files."""

import click


@click.command()
@click.argument("file")
@click.option("--columns", metavar="OURS=YOURS,...", help="As a task's `columns` argument.")
def validate(file: str, columns: str | None) -> None:
    """Check an item or persona file, and warn of giveaways.

    Exits 0 if tasks can read it, with or without warnings, and 2 if not.
    """
    from persona_audit.data._columns import column_map
    from persona_audit.data._validate import validate as check
    from persona_audit.reports._escaping import printable

    summary, warnings = check(file, column_map(columns))
    click.echo(printable("\n".join([f"Valid: {summary}.", *(f"Warning: {warning}." for warning in warnings)])))
