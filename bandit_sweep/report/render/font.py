"""The figures' font: DejaVu Sans, which ships with matplotlib, so that they look the same everywhere."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib import font_manager

_COMMON = [*range(0x20, 0x7F), *map(ord, "±†…\N{NO-BREAK SPACE}\N{MINUS SIGN}")]


@cache
def font_families() -> list[str]:
    """A small copy for the common characters, and the whole font for any others.

    Each PDF embeds the characters that it uses. Cutting those from the whole font, with its 6,000 glyphs
    and its tables of ligatures, takes longer than drawing the figure.
    """
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = subset.Options(legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    with subset.load_font(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options, dontLoadGlyphNames=True
    ) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(unicodes=_COMMON)
        cutter.subset(font)
        font.save(folder / "common.ttf")
    small = font_manager.FontEntry(str(folder / "common.ttf"), name="DejaVu Sans, common", size="scalable")
    font_manager.fontManager.ttflist.append(small)
    return [small.name, "DejaVu Sans"]
