"""The layout of a file of items or personas. A study reads its files through one, and so does `validate`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from persona_audit.data.files import read_table
from persona_audit.data.table import Row, Table

OneLine = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]


@dataclass(frozen=True)
class Layout:
    """One kind of file.

    Attributes:
        name: What its rows are, in the plural.
        marks: A file with none of these columns is of another kind.
        parse: Gives the file's content, or raises InputError with every problem.
        warnings: What in that content would give an answer or a condition away.
        default: The bundled set that a study reads unless it is given a file.
    """

    name: str
    columns: Sequence[str]
    marks: Sequence[str]
    parse: Callable[[Table], Any]
    warnings: Callable[[Any], Iterable[str]] = lambda _: ()
    default: str | None = None

    def read(self, source: str) -> Any:
        return self.parse(read_table(source, self.columns))


class Item(BaseModel):
    """A row of a study's file. Each field is a column of text, of a list of texts, or of one of some words.

    A field with no default is required. A validator's `ValueError` is reported with the row's number.
    """

    model_config = ConfigDict(frozen=True)
    id: str
    template: str = ""

    @property
    def cluster(self) -> str:
        """Items made from one template are no independent evidence, so intervals take them as one."""
        return self.template or self.id

    @property
    def variant(self) -> str:
        """What tells it from the others of its cluster."""
        return "" if self.cluster == self.id else self.id

    @classmethod
    def layout(cls, name: str, default: str, mark: str | None = None) -> Layout:
        """By default the last required column marks a file as one of these."""
        required = [column for column, field in cls.model_fields.items() if field.is_required()]
        return Layout(name, list(cls.model_fields), [mark or required[-1]], cls.all_in, default=default)

    @classmethod
    def all_in(cls, table: Table) -> list[Any]:
        items = []
        for row in table.rows:
            known = len(table.problems)
            values = {
                column: _value(row, column, field.annotation)
                for column, field in cls.model_fields.items()
                if field.is_required() or row.has(column)
            }
            if len(table.problems) == known:
                try:
                    items.append(cls.model_validate(values))
                except ValidationError as error:
                    for problem in error.errors():
                        row.reject(problem["msg"].removeprefix("Value error, "))
        table.require_unique("id")
        table.raise_problems()
        return items


def _value(row: Row, column: str, kind: Any) -> object:
    if get_origin(kind) is Literal:
        return row.one_of(column, get_args(kind))
    return row.texts(column) if get_origin(kind) is list else row.text(column)
