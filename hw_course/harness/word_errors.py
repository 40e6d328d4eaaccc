"""The word error rate: the words that were changed, dropped or added, over the words that were said.

Both texts are normalised first, so that case and punctuation are not errors. No file of the model is used for that.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SPELLINGS = Path(__file__).with_name("spelling") / "english.json"
BRACKETED = re.compile(r"[<\[][^>\]]*[>\]]|\([^)]+\)")  # a note such as [music], which nobody said
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces between words, so each character is a word.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


@dataclass(frozen=True)
class WordErrors:
    rate: float  # over all the clips; added words can take it above 1
    worst: int  # the index of the clip with the most errors
    said: str  # the two texts of that clip, normalised
    heard: str


def word_error_rate(said: Sequence[str], heard: Sequence[str], languages: Sequence[str | None]) -> WordErrors | None:
    """Each argument has one entry for each clip. The result is None if no word was said."""
    import jiwer

    pairs = []
    for reference, transcript, language in zip(said, heard, languages, strict=True):
        english = is_english(language, reference + transcript)
        pairs.append([" ".join(words_of(text, english)) for text in (reference, transcript)])
    if not (words := sum(len(reference.split()) for reference, _ in pairs)):
        return None
    alignments = [jiwer.process_words(*pair) for pair in pairs]
    errors = [each.substitutions + each.deletions + each.insertions for each in alignments]
    worst = errors.index(max(errors))
    return WordErrors(sum(errors) / words, worst, *pairs[worst])


def is_english(language: str | None, text: str) -> bool:
    """If the language is not known, a text counts as English when all of its letters are in A to Z."""
    if language:
        return language.lower() in ("en", "english")
    return all(letter.isascii() for letter in unicodedata.normalize("NFKC", text) if letter.isalpha())


def words_of(text: str, english: bool) -> list[str]:
    return WORD.findall(english_normalizer()(text) if english else basic_normalizer(text))


@cache
def english_normalizer() -> Callable[[str], str]:
    """Whisper's rules also give numbers, contractions and British spellings one form, and drop accents and "um"."""
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer(json.loads(SPELLINGS.read_text(encoding="utf-8")))


def basic_normalizer(text: str) -> str:
    """Whisper's basic rules, except that combining marks are kept. In Hindi, those marks are most of the vowels."""
    text = BRACKETED.sub("", unicodedata.normalize("NFKC", text).lower())
    return "".join(" " if unicodedata.category(each)[0] in "PS" else each for each in text)  # punctuation and symbols
