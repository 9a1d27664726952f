"""The benchmark's results as a Markdown table and as a chart."""

import math
from typing import NamedTuple
from xml.sax.saxutils import escape


class Timing(NamedTuple):
    """The medians of several runs."""

    seconds: float
    cpu: float
    server_cpu: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s"


class Row(NamedTuple):
    workload: str
    against: str
    network: str
    theirs: Timing
    ours: Timing

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds


def _by_comparison(rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    grouped: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        grouped.setdefault(row[:2], []).append(row)
    return grouped


def table(rows: list[Row]) -> str:
    networks = list(dict.fromkeys(row.network for row in rows))
    lines = [["workload", "against", *networks], ["---"] * (2 + len(networks))]
    for (workload, against), measured in _by_comparison(rows).items():
        cells = [f"**{row.ratio:.3g}x** ({row.theirs}, {row.ours})" for row in measured]
        lines.append([workload, f"`{against}`", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cpu_table(rows: list[Row]) -> str:
    lines = ["| workload | plugin | its server | kubectl | its server |", "|---|---|---|---|---|"]
    for row in rows:
        seconds = (row.ours.cpu, row.ours.server_cpu, row.theirs.cpu, row.theirs.server_cpu)
        lines.append(f"| {row.workload} | {' | '.join(f'{each:.2f} s' for each in seconds)} |")
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """Bars on a logarithmic scale."""
    left, top, per_decade, step = 290, 56, 180, 44
    colours = dict(
        zip(dict.fromkeys(r.network for r in rows), ("#326ce5", "#e08a00"), strict=False)
    )
    grouped = _by_comparison(rows)
    bottom = top + step * len(grouped)

    def x(ratio: float) -> float:
        return round(left + per_decade * math.log10(ratio / 0.5), 1)

    def text(at: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{at}" y="{y}" {style}>{escape(words)}</text>'

    parts = [text(10, 22, "Times as fast as kubectl (logarithmic)", 'font-weight="bold"')]
    for index, (network, colour) in enumerate(colours.items()):
        parts.append(text(left + 200 + 110 * index, 22, f"■ {network}", f'fill="{colour}"'))
    for ratio in (1, 10, 100):
        parts.append(f'<path d="M{x(ratio)} {top - 8}V{bottom}" stroke="#bbb"/>')
        parts.append(text(x(ratio), top - 12, f"{ratio}x", 'text-anchor="middle" fill="#666"'))
    for index, ((workload, against), measured) in enumerate(grouped.items()):
        y = top + step * index
        parts += [text(10, y + 13, workload), text(10, y + 29, f"against {against}", 'fill="#666"')]
        for row, at in zip(measured, (y, y + 17), strict=False):
            end = max(x(row.ratio), left + 1)
            parts.append(f'<path d="M{left} {at}H{end}v15H{left}z" fill="{colours[row.network]}"/>')
            parts.append(text(end + 5, at + 12, f"{row.ratio:.3g}x"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 810 {bottom + 8}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
