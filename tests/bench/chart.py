"""Draws ratios as bars, with their range."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from tests.bench.costs import Figure

WIDTH, LABEL_WIDTH, VALUE_WIDTH = 720, 220, 60
LINE = 24
INK, FAINT, BAR = "#222", "#ddd", "#4c8cc4"


def _text(x: float, y: float, words: str, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {extra}>{escape(words)}</text>'


def _line(x: float, y: float, to_x: float, to_y: float, colour: str, width: int = 1) -> str:
    path = f"M{x:.0f} {y:.0f}L{to_x:.0f} {to_y:.0f}"
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def _panel(figures: Sequence[Figure], top: int, limit: int) -> Iterator[str]:
    def x(ratio: float) -> float:
        return LABEL_WIDTH + ratio / limit * (WIDTH - LABEL_WIDTH - VALUE_WIDTH)

    if not figures:
        return
    title = figures[0].measure.name
    yield _text(12, top, f"{title[0].upper()}{title[1:]}, times native", 'font-weight="bold"')
    bottom = top + LINE * (len(figures) + 1)
    for tick in range(limit + 1):
        yield _line(x(tick), top + LINE / 2, x(tick), bottom - LINE / 2, FAINT)
        yield _text(x(tick), bottom, str(tick), 'text-anchor="middle"')
    for number, figure in enumerate(figures, start=1):
        y = top + LINE * number
        yield _text(LABEL_WIDTH - 8, y, figure.work, 'text-anchor="end"')
        yield _line(x(0), y, x(figure.median), y, BAR, 14)
        yield _line(x(min(figure.values)), y, x(max(figure.values)), y, INK)
        yield _text(WIDTH - VALUE_WIDTH + 12, y, f"{figure.median:.2f}")


def draw(figures: Sequence[Figure]) -> str:
    limit = math.ceil(max((max(each.values) for each in figures), default=1))
    top = LINE * (len(figures) + 4)
    legend = "Bar: the median. Thin line: the range."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top}" width="{WIDTH}"',
            f'  font-family="sans-serif" font-size="13" fill="{INK}">',
            '<rect width="100%" height="100%" fill="white"/>',
            *_panel(figures, LINE, limit),
            _text(LABEL_WIDTH, top - LINE, legend),
            "</svg>\n",
        ]
    )
