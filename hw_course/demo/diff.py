"""Where two texts differ, word by word."""

import re
from difflib import SequenceMatcher


def differences(text: str, other: str) -> list[tuple[str, bool]]:
    """`text` in pieces that join up to it again, each with whether `other` lacks it."""
    words = list(re.finditer(r"\S+", text))
    matcher = SequenceMatcher(a=[word[0] for word in words], b=other.split(), autojunk=False)
    pieces, done = [], 0
    for change, first, stop, _, _ in matcher.get_opcodes():
        if change in ("replace", "delete"):
            start, end = words[first].start(), words[stop - 1].end()
            pieces += [(text[done:start], False), (text[start:end], True)]
            done = end
    return [(piece, differs) for piece, differs in [*pieces, (text[done:], False)] if piece]
