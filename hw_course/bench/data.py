"""What the benchmark runs on: clips with their transcripts, and a page of text."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hw_kernels.errors import UserError

SAMPLES = Path(__file__).with_name("samples")
PAGE = Path(__file__).with_name("page.txt")
PIECE = 1_000_000  # characters that are tokenised at once; a tokenizer needs over 100 bytes of memory for each
LONGEST_TOKEN = 100  # in characters
AUDIO_SUFFIXES = {
    ".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".au", ".avi", ".caf", ".flac", ".m4a", ".m4b", ".m4v",
    ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpg", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav", ".weba",
    ".webm", ".wma", ".wmv", ".wv",
}  # fmt: skip


@dataclass(frozen=True)
class Clip:
    path: Path
    transcript: str


def find_clips(folder: Path | None = None) -> list[Clip]:
    """Every clip under `folder` (by default, the samples), sorted by path.

    A clip's words are in a .txt of the same name beside it or, as in LibriSpeech, in a .trans.txt beside it.
    """
    folder = folder or SAMPLES
    if not folder.is_dir():
        raise UserError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and not _is_litter(path.relative_to(folder)))
    recordings = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    if not recordings:
        raise UserError(f"{folder}: no audio files here ({', '.join(sorted(AUDIO_SUFFIXES))})")

    stems = {path.with_suffix("") for path in recordings}
    transcripts: dict[Path, str] = {}
    for path in files:
        if path.name.lower().endswith(".trans.txt"):
            transcripts |= _read_listing(path, stems)
        elif path.suffix.lower() == ".txt" and path.with_suffix("") in stems:
            transcripts[path.with_suffix("")] = " ".join(read_text(path).split())

    for path in recordings:
        if not transcripts.get(path.with_suffix("")):
            raise UserError(f"{path}: no transcript; put its words in {path.stem}.txt beside it")
    return [Clip(path, transcripts[path.with_suffix("")]) for path in recordings]


def read_tokens(path: Path | None, tokenizer: Any, most: int | None = None) -> list[int]:
    """The text's first `most` tokens, or all of them. Only the start of a long file is read for that."""
    text = read_text(path, most and PIECE + LONGEST_TOKEN * most)
    pieces = re.finditer(rf"(?s).{{1,{PIECE}}}\S{{0,{LONGEST_TOKEN}}}", text)  # each runs on to the end of its word
    ids = (tokenizer.encode(piece[0], add_special_tokens=piece.start() == 0, verbose=False) for piece in pieces)
    return list(islice(chain.from_iterable(ids), most))


def read_text(path: Path | None = None, characters: int | None = None) -> str:
    """The text of a UTF-8 file (by default, the sample page), or its start, without the blank space around it."""
    path = path or PAGE
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(characters).strip()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:  # UTF-16 without its mark is valid UTF-8, with a NUL after each letter
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8")
    if not text:
        raise UserError(f"{path}: the file has no text")
    return unicodedata.normalize("NFC", text)  # macOS can save an accent apart from its letter


def _read_listing(path: Path, stems: set[Path]) -> dict[Path, str]:
    """LibriSpeech's format: each line is a clip's name, without its suffix, and then its words."""
    transcripts = {}
    for name, *words in filter(None, map(str.split, read_text(path).splitlines())):
        stem = path.parent / name
        if stem not in stems:
            raise UserError(f"{path}: '{name}' is listed, but has no audio file")
        if stem in transcripts:
            raise UserError(f"{path}: '{name}' is listed twice")
        transcripts[stem] = " ".join(words)
    return transcripts


def _is_litter(path: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
