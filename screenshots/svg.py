"""A terminal's screen as SVG. Lines, blocks and Braille dots are drawn as shapes, so they join up in any font."""

import itertools
from collections import defaultdict
from xml.sax.saxutils import escape

WIDTH, HEIGHT, MARGIN, CAPTION = 9, 19, 12, 30
_FONTS = "'JetBrains Mono','DejaVu Sans Mono',Menlo,Consolas,monospace"
_CORNERS = {"╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu"}
_THIN = {"─": "lr", "│": "ud", "┤": "udl", **_CORNERS}
_THICK = {"━": "lr", "┃": "ud", "┏": "rd", "┓": "ld", "┗": "ru", "┛": "lu"}
_ENDS = {"l": (0, HEIGHT / 2), "r": (WIDTH, HEIGHT / 2), "u": (WIDTH / 2, 0), "d": (WIDTH / 2, HEIGHT)}
# Left, top, width and height, in eighths of a cell.
_BLOCKS = {
    **{block: (0, 7 - step, 8, step + 1) for step, block in enumerate("▁▂▃▄▅▆▇█")},
    **{block: (0, 0, step + 1, 8) for step, block in enumerate("▏▎▍▌▋▊▉")},
    "▐": (4, 0, 4, 8),
}
_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))  # by bit


def render(screen, caption):
    """`screen` is pyte's, from a program that drew in true colour."""
    rows = [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]
    backs = [_colours(cell)[1] for row in rows for cell in row]
    page = max(set(backs), key=backs.count)
    grounds, words, shapes = [], [], defaultdict(list)
    for y, row in enumerate(rows):
        for back, run in itertools.groupby(enumerate(row), lambda pair: _colours(pair[1])[1]):
            columns = [x for x, _ in run]
            if back != page:
                box = _box(columns[0] * WIDTH, y * HEIGHT, len(columns) * WIDTH, HEIGHT)
                grounds.append(f'<path fill="{back}" d="{box}"/>')
        for x, cell in enumerate(row):
            if shape := _shape(cell.data, x * WIDTH, y * HEIGHT):
                shapes[shape[0].format(_colours(cell)[0])].append(shape[1])
        words += _words(row, y)
    width, height = screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + MARGIN + CAPTION
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"',
            f' font-family="{_FONTS}" font-size="15"><title>{escape(caption)}</title>',
            f'<rect width="100%" height="100%" rx="10" fill="{page}"/>',
            f'<text x="{width / 2}" y="20" text-anchor="middle" font-size="13" fill="#858aa0">{escape(caption)}</text>',
            f'<g transform="translate({MARGIN} {CAPTION})"><g shape-rendering="crispEdges">',
            *grounds,
            "</g>",
            *(f'<path {paint} d="{"".join(paths)}"/>' for paint, paths in shapes.items()),
            *words,
            "</g></svg>\n",
        ]
    )


def _colours(cell):
    fore, back = (f"#{own}" if len(own) == 6 else usual for own, usual in ((cell.fg, "#ccc"), (cell.bg, "#14151f")))
    return (back, fore) if cell.reverse else (fore, back)


def _box(x, y, width, height):
    return f"M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z"


def _shape(character, x, y):
    """How it is painted, with a gap for the colour, and its path. None for what is left to the font."""
    if character in _BLOCKS:
        left, top, width, height = _BLOCKS[character]
        return 'fill="{}"', _box(x + left * WIDTH / 8, y + top * HEIGHT / 8, width * WIDTH / 8, height * HEIGHT / 8)
    if ways := _THIN.get(character) or _THICK.get(character):
        middle = f"{x + WIDTH / 2:g} {y + HEIGHT / 2:g}"
        first, *others = (f"{x + _ENDS[way][0]:g} {y + _ENDS[way][1]:g}" for way in ways)
        bend = f"Q{middle} " if character in _CORNERS else "L" if ways in ("lr", "ud") else f"L{middle}L"
        paint = f'fill="none" stroke="{{}}" stroke-width="{1 if character in _THIN else 3}"'
        return paint, "".join(f"M{first}{bend}{end}" for end in others)
    if "\u2800" <= character <= "\u28ff":
        dots = [dot for bit, dot in enumerate(_DOTS) if ord(character) >> bit & 1]
        path = "".join(
            f"M{x + (across + 0.5) * WIDTH / 2:g} {y + (down + 0.5) * HEIGHT / 4:g}h0" for across, down in dots
        )
        return 'stroke="{}" stroke-width="3" stroke-linecap="round"', path
    return None


def _words(row, y):
    """Each word is placed by itself, so that a font of another width cannot push a line out of true."""

    def kind(pair):
        x, cell = pair
        if not cell.data.strip() or _shape(cell.data, 0, 0):
            return None
        return _colours(cell)[0], cell.bold, cell.underscore, cell.data.isascii() or -1 - x

    for look, run in itertools.groupby(enumerate(row), kind):
        if look:
            columns, cells = zip(*run, strict=True)
            extras = ' font-weight="bold"' * look[1] + ' text-decoration="underline"' * look[2]
            word = escape("".join(cell.data for cell in cells))
            yield f'<text x="{columns[0] * WIDTH}" y="{y * HEIGHT + 14.5}" fill="{look[0]}"{extras}>{word}</text>'
