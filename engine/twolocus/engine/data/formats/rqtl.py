"""R/qtl's csv layout, its rotation (csvr), and their halves (csvs and csvsr)."""

import re
from dataclasses import replace

import numpy as np

from twolocus.engine.data.columns import Column
from twolocus.engine.data.formats.grid import Grid
from twolocus.engine.data.formats.layout import TableLayout, comment_rows
from twolocus.engine.data.ids import ID_NAMES
from twolocus.engine.data.labels import read_numbers
from twolocus.engine.data.table import Table, plain

CHROMOSOME = re.compile(r"(chr|lg)?[ ._]?([a-z]?\d{1,3}[a-z]?|[xyzwm]|mt|un|[ivx]+)", re.IGNORECASE)
MOST_CODES = 10
PEEK = 200


def read_rotated(grid: Grid) -> Table | None:
    if grid.cells.shape[1] < 4:
        return None
    rows = grid.rows(~comment_rows(grid) & np.asarray(grid.cells[:, 2:].any(axis=1)))
    if not len(rows.cells) or rows.cells[0, 1] or not rows.cells[-1, 1]:
        return None
    table = read_cross(_upright(rows))
    return table and replace(table, format="rqtl_csvr", rows=None)


def read_cross(layout: TableLayout) -> Table | None:
    """None unless the row under the header is blank for phenotypes and gives each marker's chromosome."""
    body = layout.body
    if len(body.cells) < 3:
        return None
    markers = np.flatnonzero(body.cells[0])
    phenotypes = [index for index in np.flatnonzero(body.cells[0] == 0) if layout.names[index]]
    if not phenotypes or not all(layout.names[index] for index in markers):
        return None
    chromosomes = body.texts(body.cells[0, markers])
    positions = read_numbers(body.texts(body.cells[1, markers]), ",")
    map_rows = (
        2
        if not body.cells[1, phenotypes].any() and np.mean(np.isfinite(positions[0]) | positions[1]) > 0.5
        else 1
    )
    if map_rows == 1 and not all(map(CHROMOSOME.fullmatch, chromosomes)):
        return None
    # A plain table's first samples may lack their first values too, but then they resemble the others.
    calls = body.cells[map_rows:PEEK, markers[:PEEK]]
    unlike_calls = max((calls != row).all(axis=0).mean() for row in body.cells[:map_rows, markers[:PEEK]])
    lacks_id = any(plain(layout.names[index]) in ID_NAMES for index in phenotypes) and len(phenotypes) > 1
    if (unlike_calls < 0.5 and not lacks_id) or max(
        len(np.unique(marker)) for marker in calls.T
    ) > MOST_CODES:
        return None

    table = replace(layout, body=body.rows(slice(map_rows, None))).table("rqtl_csv")
    places = body.texts(body.cells[1, markers]) if map_rows == 2 else [""] * len(markers)
    mapped = {layout.names[index]: place for index, *place in zip(markers, chromosomes, places, strict=True)}

    def on_map(column: Column) -> Column:
        chromosome, place = mapped[column.name]
        return replace(column, chromosome=chromosome, biparental=True).placed(centimorgans=place)

    return replace(table, columns=[on_map(c) if c.name in mapped else c for c in table.columns])


def read_rotated_phenotypes(grid: Grid, cross: Table) -> Table | None:
    """The other half of csvsr: one of its rows repeats the ids that head the genotypes."""
    ids, rows = cross.columns[0], grid.rows(~comment_rows(grid) & np.asarray(grid.cells[:, 1:].any(axis=1)))
    named = [name.casefold() == ids.name.casefold() for name in rows.texts(rows.cells[:, 0])]
    if not any(named) or 2 * len(
        {*map(str.casefold, ids.labels)} & {*map(str.casefold, rows.texts(rows.cells[named.index(True), 1:]))}
    ) < min(len(ids.labels), rows.cells.shape[1] - 1):
        return None
    return _upright(rows).table("rqtl_csvr", samples_are_rows=False)


def _upright(rows: Grid) -> TableLayout:
    upright = rows.transposed()
    return TableLayout(upright.texts(upright.cells[0]), upright.rows(slice(1, None)), [])
