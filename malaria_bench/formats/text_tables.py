"""Small tables for a terminal or a Markdown page. The first row is the header, and the first column names the rows."""

from collections.abc import Sequence

from malaria_bench.formats.escaping import for_markdown, plain

Rows = Sequence[Sequence[str]]


def aligned(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in rows)
    return "\n".join(plain(line).rstrip() for line in lines)


def markdown(rows: Rows) -> str:
    header, *body = (f"| {' | '.join(map(for_markdown, row))} |" for row in rows)
    return "\n".join([header, "|---" + "|--:" * (len(rows[0]) - 1) + "|", *body])
