"""The parser of Parquet files."""

import io
from itertools import chain
from typing import Any

from persona_audit.data._grid import Columns
from persona_audit.data.errors import InputError
from persona_audit.data.limits import MAX_BYTES, MAX_COLUMNS, TOO_DEEP, check_count, check_size
from persona_audit.data.table import Table

_BATCH = 1024


def read_parquet(table: Table, content: bytes, columns: Columns) -> None:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(io.BytesIO(content), pre_buffer=False)
    except OSError as error:
        if "nested" not in str(error):
            raise
        raise InputError(f"{table.name}: {TOO_DEEP}") from None
    _check_unpacked(table.name, content, file.metadata)
    batches = file.iter_batches(_BATCH, use_threads=False)
    for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
        table.add_record(number, record)


def _check_unpacked(name: str, content: bytes, metadata: Any) -> None:
    """A file states its size with each repeated text counted once, so repeats are measured without copying them."""
    from pyarrow.parquet import ParquetFile

    check_count(name, metadata.num_columns, MAX_COLUMNS, "columns")
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    chunks = [(at, group.column(at)) for group in groups for at in range(group.num_columns)]
    check_size(name, size=sum(group.total_byte_size for group in groups), rows=metadata.num_rows)
    check_size(
        name,
        size=sum(max(0, metadata.schema.column(at).length) * chunk.num_values for at, chunk in chunks),
        values=sum(chunk.num_values for _, chunk in chunks),
    )
    # Text that is stored as differences cannot be read as a dictionary, so it is read a few rows at a time.
    deltas = [(at, chunk) for at, chunk in chunks if any("DELTA" in each for each in chunk.encodings)]
    longest = max((chunk.total_uncompressed_size for _, chunk in deltas if "BYTE" in chunk.physical_type), default=1)
    repeated = {at for at, chunk in chunks if chunk.has_dictionary_page} - {at for at, _ in deltas}
    file = ParquetFile(io.BytesIO(content), read_dictionary=sorted(repeated), pre_buffer=False)
    size = 0
    for group in range(len(groups)):
        for batch in file.iter_batches(max(1, MAX_BYTES // longest), row_groups=[group], use_threads=False):
            size += sum(map(_unpacked_size, batch.columns))
            check_size(name, size=size)


def _unpacked_size(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.ExtensionArray):
        return _unpacked_size(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py())
    return _unpacked_size(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)
