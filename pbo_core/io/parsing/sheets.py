"""Readers that present a workbook or an HTML page as named sheets of text rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any
from zipfile import ZipFile

lazy from lxml import etree
lazy from python_calamine import CalamineWorkbook, SheetVisibleEnum

from pbo_core.config.settings import format_unknown_name
from pbo_core.errors import InputError
from pbo_core.io.parsing.cells import Cells, Row
from pbo_core.io.parsing.continued_tables import find_row_dates, is_same_header
from pbo_core.io.parsing.delimited import parse_table_cells
from pbo_core.io.parsing.numerals import is_number
from pbo_core.io.sources import limits
from pbo_core.io.sources.files import SUPPORTED_FORMATS_MESSAGE, open_zip_archive, wrap_parser_errors
from pbo_core.utils.files import decode_text
from pbo_core.utils.text import format_count, format_list, truncate_middle

ZIP_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SAMPLE_ROW_COUNT = 100


@dataclass(frozen=True)
class SheetCollection:
    names: tuple[str, ...]
    visible_names: tuple[str, ...]
    read_rows: Callable[[str], list[Row]]
    read_first_rows: Callable[[str], list[Row]]
    """A function that returns only enough rows to identify a sheet's contents."""
    title: str = ""

    def get_readable_names(self, requested_name: str | None) -> tuple[str, ...]:
        """Return `requested_name` alone, which may be a hidden sheet, or all visible sheets if it is None."""
        if requested_name is not None and requested_name not in self.names:
            raise InputError(format_unknown_name("sheet", requested_name, self.names))
        return self.visible_names if requested_name is None else (requested_name,)

    def find_first_numeric_sheet(self, requested_name: str | None) -> str:
        """Return the name of the first readable sheet with two rows of numbers, which skips a cover sheet."""
        readable_names = self.get_readable_names(requested_name)
        for name in readable_names:
            if len(self.names) == 1 or sum(any(map(is_number, row)) for row in self.read_first_rows(name)) >= 2:
                return name
        hidden_names = [name for name in self.names if name not in self.visible_names and requested_name is None]
        remedy = (
            f"Set `sheet` to read a hidden one: {format_list(hidden_names)}."
            if hidden_names
            else SUPPORTED_FORMATS_MESSAGE
        )
        raise InputError(f"There are no rows of numbers in {format_list(readable_names) or 'the file'}. {remedy}")


def parse_sheet_rows(
    rows: Iterable[Row], decimal: str | None, header_rows: int | None = None, row_offset: int = 0
) -> Cells:
    """Parse `rows` by way of CSV text, so that one implementation detects titles, headers and footers.

    `row_offset` is the number of sheet rows above `rows`, so that error messages give the sheet's row numbers.
    """
    stream = io.StringIO()
    stream.write("\n" * row_offset)
    csv.writer(stream, lineterminator="\n").writerows(rows)
    return parse_table_cells(stream.getvalue().encode(), ",", decimal, header_rows, format_cache={})


def parse_continued_sheets(
    sheets: SheetCollection, name: str, other_names: Iterable[str], decimal: str | None, header_rows: int | None
) -> Cells:
    """Parse the sheet `name`, joined with those of `other_names` that have its columns if they follow it in time."""
    cells = parse_sheet_rows(sheets.read_rows(name), decimal, header_rows)
    stacked_rows, stacked_names = list(sheets.read_rows(name)), [name]
    unread_dates: list[str] = []
    for other_name in other_names:
        if cells.header_rows and (rows := _read_matching_rows(sheets, other_name, cells.header_rows[0])):
            stacked_rows += [[], *rows]
            stacked_names.append(other_name)
        elif find_row_dates(sheets.read_first_rows(other_name)):
            unread_dates += find_row_dates(sheets.read_rows(other_name))
    note = f"Read '{truncate_middle(name)}', one of {format_count(len(sheets.names), 'sheet')}."
    if len(stacked_names) > 1:
        stacked_cells = parse_sheet_rows(stacked_rows, decimal, header_rows)
        if len(stacked_cells.continuation_rows) > len(cells.continuation_rows):
            note = f"Read the sheets {format_list(stacked_names)} as one, so row numbers run on through them."
            cells = stacked_cells
        else:
            cells = replace(cells, skipped_rows=stacked_cells.skipped_rows, unread_dates=stacked_cells.unread_dates)
    if unread_dates:
        skipped_rows = Counter(cells.skipped_rows)
        skipped_rows["other_table"] += len(unread_dates)
        cells = replace(cells, skipped_rows=dict(skipped_rows), unread_dates=(*cells.unread_dates, *unread_dates))
    return replace(cells, notes=(note, *cells.notes)) if len(sheets.names) > 1 else cells


def _read_matching_rows(sheets: SheetCollection, name: str, header_row: Row) -> list[Row]:
    """Return a sheet's rows from its copy of `header_row`, in that row's column order; none if it has no such row."""
    expected_headings = sorted(filter(None, header_row))
    for index, first_row in enumerate(sheets.read_first_rows(name)):
        row = [cell.strip() for cell in first_row]
        if sorted(filter(None, row)) != expected_headings:
            continue
        rows = sheets.read_rows(name)[index:]
        if is_same_header(row, header_row) or len(set(header_row)) < len(header_row) or set(header_row) - set(row):
            return rows
        columns = [row.index(heading) for heading in header_row]
        return [[cells[column] if column < len(cells) else "" for column in columns] for cells in rows]
    return []


def read_workbook(data: bytes, decimal: str | None) -> SheetCollection:
    """Open an Excel or OpenDocument workbook. Each sheet is loaded on first access."""
    with wrap_parser_errors("a workbook"):
        stream = io.BytesIO(_prepare_zip_workbook(data) if data.startswith(ZIP_SIGNATURE) else data)
        workbook = CalamineWorkbook.from_filelike(stream)
    load_sheet = cache(lambda name: workbook.get_sheet_by_name(name, load_merged_cells=False))
    decimal_mark = "," if decimal == "comma" else "."

    @cache
    def read_rows(name: str, max_rows: int | None = None) -> list[Row]:
        with wrap_parser_errors("a workbook"):
            sheet = load_sheet(name)
            limits.validate_cell_count(sheet.height, sheet.width)
            rows = [
                [_format_workbook_cell(cell, decimal_mark) for cell in row]
                for row in sheet.to_python(nrows=max_rows, preserve_errors=True)
            ]
        return [[] for _ in range((sheet.start or (0, 0))[0])] + rows

    visible_names = tuple(sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible)
    return SheetCollection(
        tuple(workbook.sheet_names), visible_names, read_rows, lambda name: read_rows(name, _SAMPLE_ROW_COUNT)
    )


def _prepare_zip_workbook(data: bytes) -> bytes:
    """Return the workbook with its XML in UTF-8. Raise `InputError` if it is no workbook or a sheet is too large."""
    archive = open_zip_archive(data)
    if not any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist()):
        raise InputError(f"The file is a zip archive, but not a workbook. {SUPPORTED_FORMATS_MESSAGE}")
    xml_names = [name for name in archive.namelist() if name.endswith((".xml", ".rels"))]
    if utf16_names := {
        name for name in xml_names if _read_member_head(archive, name)[:2] in (b"\xff\xfe", b"\xfe\xff")
    }:
        data = _transcode_members(archive, utf16_names)
        archive = open_zip_archive(data)
    # One stray cell far from the data makes a small file expand to a huge grid, so check the declared dimensions.
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, xml_names):
        if last_cell := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', _read_member_head(archive, name)):
            column_count = reduce(lambda column, letter: 26 * column + letter - 64, last_cell[1], 0)
            limits.validate_cell_count(int(last_cell[2]), column_count)
    return data


def _read_member_head(archive: ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(4096)


def _transcode_members(archive: ZipFile, utf16_names: set[str]) -> bytes:
    """Return a copy of `archive` with `utf16_names` in UTF-8. MetaTrader writes UTF-16, which calamine cannot open."""
    stream = io.BytesIO()
    with ZipFile(stream, "w") as output_archive:
        for name, info in {info.filename: info for info in archive.infolist()}.items():
            with archive.open(info) as member:
                data = member.read(info.file_size)
            content = re.sub(r"^<\?xml.*?\?>", "", decode_text(data)) if name in utf16_names else data
            output_archive.writestr(name, content)
    return stream.getvalue()


def _format_workbook_cell(cell: object, decimal_mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal_mark)
    return " ".join(str(getattr(cell, "value", cell)).splitlines())  # An error cell has a value, such as #REF!.


def read_html_tables(data: bytes) -> SheetCollection:
    """Return the tables of an HTML page as sheets named "Table 1", "Table 2" and so on."""
    limits.validate_document_size(len(data))
    parser = etree.HTMLParser(encoding="utf-8")
    with wrap_parser_errors("a web page"):
        page: Any = etree.fromstring(decode_text(data).encode(), parser)
        # Beyond its depth and size limits, lxml returns a truncated tree and only logs the error.
        if fatal_messages := [entry.message for entry in parser.error_log if entry.level_name == "FATAL"]:
            raise ValueError(fatal_messages[0])
        tables = {f"Table {number}": table for number, table in enumerate(page.iter("table"), 1)}
        title = (page.findtext(".//title") or "").strip()
    read_rows = cache(lambda name: _parse_html_rows(tables[name].xpath("tr|*/tr")))
    return SheetCollection(
        tuple(tables), tuple(tables), read_rows, lambda name: read_rows(name)[:_SAMPLE_ROW_COUNT], title
    )


def _parse_html_rows(row_elements: list[Any]) -> list[Row]:
    """Return the text of `<tr>` elements. A merged cell's text is in its first column, in every row that it spans."""
    rows: list[Row] = []
    spans_by_column: dict[int, tuple[Row, int]] = {}  # The latest cell's texts, and the row index at which it ends.
    for row_index, row_element in enumerate(row_elements):
        row: Row = []
        for cell in [*row_element.iterchildren("td", "th"), None]:
            while len(row) in spans_by_column and spans_by_column[len(row)][1] > row_index:
                row += spans_by_column[len(row)][0]
            if cell is not None:
                texts = [" ".join(" ".join(cell.itertext()).split()), *[""] * (_get_span(cell, "colspan") - 1)]
                spans_by_column[len(row)] = texts, row_index + _get_span(cell, "rowspan")
                row += texts
            limits.validate_cell_count(len(row_elements), len(row))
        rows.append(row)
    return rows


def _get_span(cell: Any, attribute: str) -> int:
    digits = re.match(r"[1-9][0-9]{0,3}", cell.get(attribute, ""))
    return int(digits[0]) if digits else 1
