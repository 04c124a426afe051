"""The figures as an SVG of bars: medians, with a line from the least to the most."""

from benchmarks.peers.contestants import SYSTEMS
from benchmarks.peers.report import Figure, number

_PANELS = (
    ("latency", "ms a turn"),
    ("throughput", "turns a second"),
    ("storage", "ms a turn"),
    ("storage", "MB on disk"),
    ("long", "ms a turn"),
    ("long", "MB on disk"),
)
_WIDTH, _LABELS, _BARS, _ROW, _HEADING, _MARGIN = 440, 180, 190, 22, 50, 16
# It brings its own background, since a page's theme need not be the one that the system prefers.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --soft: #59636e; --ours: #0969da; --peer: #afb8c1 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --soft: #9198a1; --ours: #4493f8; --peer: #59636e }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink) }
line { stroke: var(--ink) }
.title { font-size: 14px; font-weight: 600 }
.paper { fill: var(--paper) } .soft { fill: var(--soft) }
.ours { fill: var(--ours) } .peer { fill: var(--peer) }
"""


def chart(figures: list[Figure]) -> str:
    panels = [figure for figure in figures if (figure.scenario, figure.metric) in _PANELS]
    drawn, top = [], _MARGIN
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        drawn += (_panel(f, _MARGIN + column * _WIDTH, top) for column, f in enumerate(pair))
        top += _HEADING + _ROW * max(len(figure.medians) for figure in pair) + _MARGIN
    width = 2 * (_WIDTH + _MARGIN)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {top}" '
        f'role="img">\n<title>Perdure and its peers</title>\n<style>{_STYLE}</style>\n'
        f'<rect class="paper" width="100%" height="100%" rx="8"/>\n{"".join(drawn)}</svg>\n'
    )


def _panel(figure: Figure, left: int, top: int) -> str:
    scale = _BARS / max(max(figure.samples[name]) for name in figure.medians)
    better = "more" if figure.more_is_better else "less"
    parts = [
        f'<g transform="translate({left} {top})">',
        f'<text class="title" y="16">{figure.title}</text>',
        f'<text class="soft" y="34">{figure.metric}, {better} is better</text>',
    ]
    for row, (name, middle) in enumerate(figure.medians.items()):
        y, system = _HEADING + row * _ROW + 6, SYSTEMS[name]
        least, most = (_LABELS + scale * end(figure.samples[name]) for end in (min, max))
        parts += [
            f'<text y="{y + 4}">{system.label}</text>',
            f'<rect class="{"ours" if system.ours else "peer"}" x="{_LABELS}" y="{y - 7}" '
            f'width="{max(1, scale * middle):.1f}" height="14" rx="2"/>',
            f'<line x1="{least:.1f}" x2="{most:.1f}" y1="{y}" y2="{y}"/>',
            f'<text x="{most + 6:.1f}" y="{y + 4}">{number(middle)}</text>',
        ]
    return "\n".join([*parts, "</g>\n"])
