from pathlib import Path

import pytest

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_course.bench import data
from hw_course.bench.data import Clip, find_clips, read_text, read_tokens
from hw_kernels.errors import UserError


def fill(folder: Path, files: dict[str, bytes]) -> Path:
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def test_samples_are_small_and_the_first_is_the_shortest() -> None:
    clips = find_clips()
    seconds = [len(load_audio(clip.path)) / SAMPLE_RATE for clip in clips]
    assert len(clips) == 8
    assert 3 <= seconds[0] == min(seconds) < max(seconds) <= 6
    assert sum(clip.path.stat().st_size for clip in clips) < 1_000_000


def test_the_sample_text_is_a_page() -> None:
    assert 600 < len(read_text().split()) < 700


def test_librispeech_is_found_at_any_depth(shared: Path) -> None:
    clips = find_clips(shared / "speech")
    assert len(clips) == 38
    assert clips[1].transcript == "STUFF IT INTO YOU HIS BELLY COUNSELLED HIM"
    assert find_clips(shared / "speech/1089/134686") == clips[:2]


def test_a_folder_as_people_save_it(tmp_path: Path) -> None:
    files = {
        "b.WAV": b"",
        "b.TXT": b"\xef\xbb\xbfCaf\xc3\xa9 au\r\nlait\r\n\r\n",
        "a/take 1.2.m4a": b"",
        "a/take 1.2.txt": b"hello",
        "._b.WAV": b"\0\5",
        "__MACOSX/c.wav": b"\0\5",
        "README.txt": b"\xff",
    }
    folder = fill(tmp_path / ".cache", files)
    assert find_clips(folder) == [Clip(folder / "a/take 1.2.m4a", "hello"), Clip(folder / "b.WAV", "Café au lait")]


def test_a_listing_as_people_save_it(tmp_path: Path) -> None:
    listing = b"\xef\xbb\xbf1-1\tGOOD  DAY \r\n\r\n1-0 HELLO"
    fill(tmp_path, {"1-0.flac": b"", "1-1.wav": b"", "1.trans.txt": listing, "._1.trans.txt": b"\xff"})
    assert [clip.transcript for clip in find_clips(tmp_path)] == ["HELLO", "GOOD DAY"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no audio files"),
        ({"a.wav": b""}, "a.wav: no transcript"),
        ({"a.wav": b"", "a.txt": b"\r\n"}, "a.txt: the file has no text"),
        ({"a.wav": b"", "1.trans.txt": b"a"}, "a.wav: no transcript"),
        ({"a.wav": b"", "1.trans.txt": b"a YES\nb NO"}, "1.trans.txt: 'b' is listed, but has no audio"),
        ({"a.wav": b"", "1.trans.txt": b"a YES\na NO"}, "1.trans.txt: 'a' is listed twice"),
    ],
)
def test_faulty_folders_are_refused(tmp_path: Path, files: dict[str, bytes], message: str) -> None:
    with pytest.raises(UserError, match=message):
        find_clips(fill(tmp_path, files))


def test_wrong_paths_are_refused(tmp_path: Path) -> None:
    with pytest.raises(UserError, match="no such folder"):
        find_clips(tmp_path / "missing")
    with pytest.raises(UserError, match="not a folder"):
        find_clips(Path(__file__))
    with pytest.raises(UserError, match="No such file"):
        read_text(tmp_path / "missing")


def test_text_from_windows_reads_the_same(tmp_path: Path) -> None:
    (tmp_path / "page.txt").write_text(read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert read_text(tmp_path / "page.txt") == read_text()


@pytest.mark.parametrize(("text", "encoding"), [("café", "latin-1"), ("tea", "utf-16"), ("tea", "utf-16-le")])
def test_other_encodings_are_refused(tmp_path: Path, text: str, encoding: str) -> None:
    (tmp_path / "page.txt").write_text(text, encoding=encoding)
    with pytest.raises(UserError, match="not UTF-8"):
        read_text(tmp_path / "page.txt")


class Words:
    """A tokenizer whose tokens are words. It remembers the length of each text that it was given."""

    def __init__(self):
        self.lengths = []

    def encode(self, text, add_special_tokens, verbose):
        self.lengths.append(len(text))
        return ["<start>"] * add_special_tokens + text.split()


def test_a_long_text_is_tokenised_in_pieces_that_split_no_word(monkeypatch):
    monkeypatch.setattr(data, "PIECE", 50)
    assert read_tokens(None, words := Words()) == ["<start>", *read_text().split()]
    assert max(words.lengths) < 70


def test_with_a_limit_only_the_start_of_a_text_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "PIECE", 50)
    (tmp_path / "long.txt").write_bytes(b"one two " * 100_000 + b"\xff")
    assert read_tokens(tmp_path / "long.txt", words := Words(), 4) == ["<start>", "one", "two", "one"]
    assert len(words.lengths) == 1


def test_an_accent_saved_apart_from_its_letter(tmp_path):
    (tmp_path / "page.txt").write_text("cafe\u0301", encoding="utf-8")
    assert read_text(tmp_path / "page.txt") == "caf\u00e9"
