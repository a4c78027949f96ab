"""Figure creation. matplotlib is imported on first use, because the import is slow."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike, atomic_write

SUFFIXES = (".png", ".svg", ".pdf")


def check_path(path: PathLike) -> Path:
    """Return `path` expanded, or raise `PointKANError` if it is not an image file's name."""
    if Path(path).suffix.lower() not in SUFFIXES or Path(path).is_dir():
        raise PointKANError(f"A plot's name must end in {', '.join(SUFFIXES)}. Received: {path}.")
    return Path(path).expanduser()


def _find_fonts(characters: set[str]) -> tuple[list[str], set[str]]:
    """Return the font families that together cover `characters`, and the characters left over."""
    from matplotlib import font_manager, ft2font, rcParams

    families = list(rcParams["font.family"])
    default = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    unprintable = {c for c in characters if not c.isprintable()}
    missing = {c for c in characters - unprintable if ord(c) not in default.get_charmap()}
    for entry in font_manager.fontManager.ttflist:
        if not missing:
            break
        if entry.weight == 400 and entry.style == "normal" and "Last Resort" not in entry.name:
            with contextlib.suppress(OSError, RuntimeError):  # a font that has been uninstalled
                if found := missing & set(map(chr, ft2font.FT2Font(entry.fname).get_charmap())):
                    families.append(entry.name)
                    missing -= found
    return families, missing | unprintable


@contextlib.contextmanager
def create_figure(
    path: PathLike, width: float, height: float, names: Sequence[str] = ()
) -> Iterator[tuple[Any, list[str]]]:
    """Yield a figure, and save it when the block ends.

    Args:
        path: The file to write.
        width, height: The size in inches.
        names: The user's text that the figure will show.

    Yields:
        The figure, and `names` with an escape for each character that no installed font has.
    """
    import matplotlib
    from matplotlib.figure import Figure

    families, missing = _find_fonts(set("".join(names)))
    escapes = {ord(c): c.encode("unicode_escape").decode() for c in missing}
    # Names are text, even with dollar signs in them.
    with matplotlib.rc_context(
        {"text.parse_math": False, "text.usetex": False, "font.family": families}
    ):
        figure = Figure(figsize=(width, height), layout="constrained", dpi=120)
        yield figure, [name.translate(escapes) for name in names]
        with atomic_write(check_path(path)) as temporary_path:
            figure.savefig(temporary_path)
