"""Draw the figures of `run --json FILE` as bars: plot.py FILE > picture.svg"""

import json
import sys
from html import escape
from pathlib import Path

LEFT, WIDTH, TOP, ROW = 130, 480, 56, 26
COLOURS = {"torch": "#d9652b", "jax": "#3b78c4"}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def picture(times: dict[str, dict[str, float]]) -> str:
    ratios = {
        name: {
            peer: min(own) / ms["skipgrad"]
            for peer in COLOURS
            if (own := [time for who, time in ms.items() if who.startswith(peer)])
        }
        for name, ms in times.items()
    }
    ratios = {name: found for name, found in ratios.items() if found}
    most = 8  # longer bars are cut, and their labels say how long they are
    unit, bottom = WIDTH / most, TOP + ROW * len(ratios)
    parts = [
        text(12, 22, "How many times as fast skipgrad is, on one core", 'font-size="15" font-weight="bold"'),
        text(LEFT, 44, "against PyTorch", f'fill="{COLOURS["torch"]}"'),
        text(LEFT + 120, 44, "against JAX", f'fill="{COLOURS["jax"]}"'),
    ]
    for row, (name, found) in enumerate(ratios.items()):
        y = TOP + ROW * row
        parts.append(text(LEFT - 8, y + 15, name, 'text-anchor="end"'))
        for place, (peer, ratio) in enumerate(found.items()):
            top, length = y + (11 * place if len(found) > 1 else 6), unit * min(ratio, most)
            parts.append(f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="10" fill="{COLOURS[peer]}"/>')
            parts.append(text(LEFT + max(length, unit) + 4, top + 9, f"{ratio:.1f}", 'font-size="10"'))
    parts.append(f'<path d="M{LEFT + unit} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>')
    parts.append(text(LEFT + unit, bottom + 14, "equal", 'text-anchor="middle"'))
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 24}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>"])


if __name__ == "__main__":
    print(picture(json.loads(Path(sys.argv[1]).read_text())["ms"]))
