"""A study's results: kept as data, and shown in the README and the manual after a line `<!-- name -->`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from oddspot_bench.latency import cpu_name
from oddspot_export.files import write_whole

RESULTS = Path("benchmarks/results")
PAGES = Path("README.md"), Path("docs/benchmarks.md")


@dataclass(frozen=True)
class Table:
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def record(study: str, tables: Sequence[Table]) -> None:
    """Keep them, and rewrite the pages."""
    text = json.dumps({"cpu": cpu_name(), "tables": [asdict(table) for table in tables]}, indent=1)
    one_row_a_line = re.sub(r"\[\s+([^\[\]{}]*?)\s+\]", lambda row: f"[{' '.join(row[1].split())}]", text)
    write_whole(RESULTS / f"{study}.json", f"{one_row_a_line}\n".encode())
    for page in PAGES:
        write_whole(page, filled(page.read_text("utf-8"), tables).encode())


def recorded() -> Iterator[Table]:
    for path in sorted(RESULTS.glob("*.json")):
        yield from (Table(**table) for table in json.loads(path.read_bytes())["tables"])


def filled(page: str, tables: Sequence[Table]) -> str:
    """With each of `tables` in the place of the one that follows its marker."""
    markdown = {table.name: table.markdown() for table in tables}
    return re.sub(r"(<!-- (\S+) -->\n)((?:\|.*\n)*)", lambda old: old[1] + markdown.get(old[2], old[3]), page)
