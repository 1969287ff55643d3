"""Typing the cells of a delimited file. Small and large files differ only in where the typed batches go."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pyarrow as pa

from causalfair.files.cell_types import Survey
from causalfair.files.delimited import DelimitedFile
from causalfair.files.margins import is_unused
from causalfair.files.options import FileOptions


def typed_batches(
    file: DelimitedFile, places: Sequence[int], labels: Sequence[str], options: FileOptions, room: int
) -> pa.RecordBatchReader:
    """The columns at these places, typed by all their cells. A file that fits in `room` bytes is read only once."""
    surveys = {place: Survey(file.names[place]) for place in places}
    kept: list[dict[int, pa.Array]] = []
    for batch in _read_ahead(file.batches()):
        kept.append({place: survey.add(batch.column(place)) for place, survey in surveys.items()})
        room -= sum(column.get_total_buffer_size() for column in kept[-1].values())
        if room < 0:
            kept.clear()

    @cache
    def others() -> list[Survey]:
        return list(map(Survey.of, file.names, next(file.batches()).columns))

    forms = {
        place: survey.form(options, file.delimiter, others, as_label=survey.name in labels)
        for place, survey in surveys.items()
        if not is_unused(survey.name, place, survey.is_empty)
    }
    schema = pa.schema([(form.name, form.kind) for form in forms.values()])
    is_kept = kept and all(form.accepts(part[place]) for part in kept for place, form in forms.items())

    def batches() -> Iterator[pa.RecordBatch]:
        # Each part is let go as it is typed, so that the table is never held twice.
        for part in (kept.pop(0) for _ in range(len(kept))) if is_kept else file.batches():
            yield pa.record_batch([form.read(part[place]) for place, form in forms.items()], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Parse the next batch while this one is typed. The two take about as long, and Arrow frees Python for both."""
    with ThreadPoolExecutor(1) as parser:
        coming = parser.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = parser.submit(next, batches, None)
            yield batch
