"""Typing the cells of a delimited file. Small and large files differ only in where the typed batches go."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import pyarrow as pa

from causalfair.inputs.files.cell_types import Survey, scan
from causalfair.inputs.files.delimited import Block, DelimitedFile
from causalfair.inputs.files.margins import is_unused
from causalfair.inputs.files.options import FileOptions

_MOST_THREADS = 8  # each holds a block in memory


def typed_batches(
    file: DelimitedFile, places: Sequence[int], labels: Sequence[str], options: FileOptions, room: int
) -> pa.RecordBatchReader:
    """The columns at these places, typed by all their cells. A file that fits in `room` bytes is read only once."""

    def scans(block: Block) -> dict[int, tuple[pa.Array, pa.Array]]:
        columns = file.parse(block)
        return {place: (columns[place], scan(columns[place])) for place in places}

    @cache
    def others() -> list[Survey]:
        return list(map(Survey.of, file.names, file.parse(next(file.blocks())), strict=True))

    surveys = {place: Survey(file.names[place]) for place in places}
    kept: list[dict[int, pa.Array]] = []
    for part in _in_parallel(scans, file.blocks()):
        kept.append({place: survey.add(*part[place]) for place, survey in surveys.items()})
        room -= sum(column.get_total_buffer_size() for column in kept[-1].values())
        if room < 0:
            kept.clear()

    forms = {
        place: survey.form(options, file.delimiter, others, as_label=survey.name in labels)
        for place, survey in surveys.items()
        if not is_unused(survey.name, place, survey.is_empty)
    }
    schema = pa.schema([(form.name, form.kind) for form in forms.values()])
    if kept and all(form.accepts(part[place]) for part in kept for place, form in forms.items()):
        # Each part is let go as it is typed, so that the table is never held twice.
        parts: Iterable[dict[int, pa.Array]] = (kept.pop(0) for _ in range(len(kept)))
    else:
        parts = (dict(enumerate(columns)) for columns in _in_parallel(file.parse, file.blocks()))
    typed = ([form.read(part[place]) for place, form in forms.items()] for part in parts)
    return pa.RecordBatchReader.from_batches(schema, (pa.record_batch(columns, schema=schema) for columns in typed))


def _in_parallel[Part](work: Callable[[Block], Part], blocks: Iterable[Block]) -> Iterator[Part]:
    """As `Executor.map`, which would read every block at once. Arrow frees Python while it works."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[Part]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
