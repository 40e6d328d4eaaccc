"""Draw the chapters' pictures: `python scripts/pictures [FOLDER]`."""

import sys
from pathlib import Path

from drawings import DRAWINGS

PICTURES = Path(__file__).resolve().parents[2] / "hw_course/lessons/chapters/pictures"

folder = Path(sys.argv[1]) if sys.argv[1:] else PICTURES
for draw in DRAWINGS:
    (folder / f"{draw.__name__}.svg").write_text(str(draw()), encoding="utf-8")
