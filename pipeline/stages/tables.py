"""The Parquet tables that pass between stages, each with a note in JSON."""

import json
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from objectplay.core.atomic import atomic


def save(path: Path, table: pa.Table, note: dict[str, Any]) -> None:
    with atomic(path) as partial:
        pq.write_table(table.replace_schema_metadata({"note": json.dumps(note)}), partial)


def load(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    table = pq.ParquetFile(path).read()
    return table.replace_schema_metadata(), json.loads(table.schema.metadata[b"note"])


def runs(table: pa.Table, column: str) -> dict[str, slice]:
    """The rows of each value of a column, in which equal values must stand together."""
    coded = table[column].combine_chunks().dictionary_encode()
    bounds = [0, *np.bincount(coded.indices.to_numpy()).cumsum().tolist()]
    return dict(zip(coded.dictionary.to_pylist(), starmap(slice, pairwise(bounds)), strict=True))
