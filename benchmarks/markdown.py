"""Markdown tables, and the generated sections of a page."""

import re
from collections.abc import Iterable, Mapping, Sequence

GENERATED_SECTION = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.S)


def format_table(header: Sequence[str], alignments: str, rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table. `alignments` has `l` (left) or `r` (right) for each column."""
    rule = ["---" if alignment == "l" else "--:" for alignment in alignments]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def replace_sections(page: str, sections: Mapping[str, str]) -> str:
    """Return `page` with the text of each generated section replaced by its entry in `sections`.

    A section lies between `<!-- generated: NAME -->` and `<!-- end -->`.
    """
    return GENERATED_SECTION.sub(lambda match: match[1] + sections[match[2]] + match[3], page)
