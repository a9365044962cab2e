"""Themes are YAML files: ours in themes/, and the user's own beside their other settings."""

import contextlib
import os

from textual.color import Color, ColorParseError
from textual.theme import Theme

from clusterdash.errors import InputError, did_you_mean
from clusterdash.job import values
from clusterdash.tui import config
from clusterdash.tui.paint import ROLES

DEFAULT = "midnight"
_REQUIRED = (*ROLES, "foreground", "background", "surface", "panel")
_SHADES = {"muted": 0.6, "faint": 0.24}  # of the way from background to foreground, unless the theme names them
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_SHIPPED = (os.path.join(_PACKAGE, "themes"), os.path.join(os.path.dirname(_PACKAGE), "themes"))  # wheel, checkout


def files(*, own: bool = True) -> dict[str, str]:
    """Each theme's file, by name. The user's replace ours."""
    found = {}
    for folder in (next(filter(os.path.isdir, _SHIPPED)), *([config.path("themes")] if own else [])):
        with contextlib.suppress(OSError):
            for file in sorted(os.listdir(folder)):
                name, extension = os.path.splitext(file)
                if extension in (".yaml", ".yml"):
                    found[name] = os.path.join(folder, file)
    return found


def load(name: str, *, own: bool = True) -> Theme:
    known = files(own=own)
    if name not in known:
        raise InputError(f"there is no theme {name[:80]!r}.{did_you_mean(name, known)} Choose another with T.")
    table = config.read_table(known[name], "theme")
    colours, dark = {}, None
    for field, (value, where) in table.items():
        if field == "dark":
            try:
                dark = values.switch(value)
            except InputError as error:
                raise InputError(f"{where}: dark: {error}") from None
        elif field in _REQUIRED or field in _SHADES:
            try:
                colours[field] = Color.parse(value).with_alpha(1)
            except ColorParseError:
                raise InputError(f'{where}: {field} is not a colour. Write one in quotes, like "#7aa2f7".') from None
        elif field != "name":
            hint = did_you_mean(field, [*_REQUIRED, *_SHADES, "dark"]) or " Remove it."
            raise InputError(f"{where}: unknown field {field[:80]!r}.{hint}")
    if missing := [field for field in _REQUIRED if field not in colours]:
        raise InputError(f"{known[name]} lacks {', '.join(missing)}. Add a colour for each.")
    back, fore = colours["background"], colours["foreground"]
    shades = {shade: colours.get(shade, back.blend(fore, share)).hex6 for shade, share in _SHADES.items()}
    theme = Theme(name, colours["primary"].hex6, dark=back.brightness < 0.5 if dark is None else dark, variables=shades)
    for field in _REQUIRED:
        setattr(theme, field, colours[field].hex6)
    return theme


def chosen() -> str:
    with contextlib.suppress(OSError), open(config.path("theme"), errors="replace") as file:
        return file.read(200).strip() or DEFAULT
    return DEFAULT


def remember(name: str) -> None:
    try:
        os.makedirs(config.path(""), exist_ok=True)
        with open(config.path("theme"), "w") as file:
            file.write(name + "\n")
    except OSError as error:
        raise InputError(f"cannot remember the theme in {config.path('theme')}: {error.strerror}.") from None
