"""The texts behind the word error rates of a table, so that a reader can see what was counted as an error."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from hw_course.reports.document import LabelledLines


def worst_clips(named_rows: Iterable[tuple[str, Any]]) -> LabelledLines:
    """Rows that have the same texts share their lines, as most rows do."""
    names = defaultdict(list)
    for name, row in named_rows:
        if row.wer_clip is not None:
            names[row.wer_clip, row.wer_said, row.wer_heard].append(name)
    lines = []
    for (clip, said, heard), rows in names.items():
        lines += [("clip", f"{clip} (in {', '.join(rows)})"), ("said", said), ("heard", heard)]
    return LabelledLines("The clip with the most word errors, after normalising", lines, "quiet")
