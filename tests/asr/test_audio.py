import io
import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from hw_asr import audio
from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_kernels.errors import UserError

av = pytest.importorskip("av")
soundfile = pytest.importorskip("soundfile")

SECONDS = 6
CODECS = {
    "wav": "pcm_s16le",
    "aiff": "pcm_s16be",
    "flac": "flac",
    "mp3": "libmp3lame",
    "opus": "libopus",
    "m4a": "aac",
    "webm": "libopus",
    "mkv": "flac",
    "wma": "wmav2",
    "caf": "pcm_s16be",
}


class Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


def tone(rate: int, hertz: int = 440) -> np.ndarray:
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(SECONDS * rate) / rate)).astype(np.float32)


def save(
    path: Path, samples: np.ndarray | None = None, rate: int = 48_000, piped: bool = False, variable_rate: bool = False
) -> Path:
    """Encode one channel in the format that `path` names."""
    kind = path.suffix[1:]
    samples = tone(rate) if samples is None else samples
    if kind == "ogg":
        soundfile.write(path, samples, rate)
        return path
    pipe = Pipe()
    options = {"movflags": "faststart"} if kind == "m4a" else {}
    with av.open(pipe if piped else path, "w", format=kind if piped else None, options=options) as container:
        stream = container.add_stream(CODECS[kind], rate=rate, layout="mono")
        stream.bit_rate = 0 if variable_rate else 64_000
        stream.codec_context.qscale = variable_rate
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode())
    if piped:
        path.write_bytes(pipe.getvalue())
    return path


def assert_is_the_tone(loaded: torch.Tensor) -> None:
    assert loaded.dtype == torch.float32
    assert len(loaded) / SAMPLE_RATE == pytest.approx(SECONDS, abs=0.06)
    assert int(torch.fft.rfft(loaded[SAMPLE_RATE : 2 * SAMPLE_RATE]).abs().argmax()) == 440
    assert float(loaded.std()) == pytest.approx(0.5 / 2**0.5, rel=0.1)


def assert_refused(path: Path, cause: str) -> None:
    with pytest.raises(UserError, match=cause) as caught:
        load_audio(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


def test_public_recordings_load_at_their_length(shared: Path) -> None:
    folder = shared / "audio-formats"
    for name in json.loads((folder / "transcripts.json").read_text(encoding="utf-8")):
        with av.open(folder / name) as container:
            seconds = container.duration / av.time_base
        assert len(load_audio(folder / name)) / SAMPLE_RATE == pytest.approx(seconds, abs=0.1), name


@pytest.mark.parametrize("rate", [8_000, 16_000, 22_050, 44_100, 48_000])
def test_channels_are_averaged_and_blocks_leave_no_seam(tmp_path: Path, rate: int) -> None:
    soundfile.write(tmp_path / "a.wav", np.stack([2 * tone(rate), 0 * tone(rate)], axis=1), rate, "FLOAT")
    np.testing.assert_allclose(load_audio(tmp_path / "a.wav")[500:-500], tone(SAMPLE_RATE)[500:-500], atol=1e-3)


@pytest.mark.parametrize("kind", ["wav", "au"])  # soundfile reads the first, and PyAV the second
@pytest.mark.parametrize(
    ("gains", "mixed"),
    [
        ([1, -1], 1),
        ([1, -0.8], 0.9),
        ([1, 0.5], 0.75),
        ([0, 1], 0.5),
        ([0, 1, -1], 2 / 3),
        ([1, -1, 1, 0, -1, 1], 5 / 6),
    ],
)
def test_channels_in_opposite_phase_do_not_cancel(tmp_path: Path, kind: str, gains: list[float], mixed: float) -> None:
    soundfile.write(tmp_path / f"a.{kind}", np.outer(tone(SAMPLE_RATE), gains), SAMPLE_RATE, "FLOAT")
    np.testing.assert_allclose(load_audio(tmp_path / f"a.{kind}"), mixed * tone(SAMPLE_RATE), atol=1e-6)


def test_opposite_phase_may_begin_in_the_middle(tmp_path: Path) -> None:
    left, middle = tone(SAMPLE_RATE), int(2.6 * SAMPLE_RATE)
    right = np.concatenate([left[:middle], -left[middle:]])
    soundfile.write(tmp_path / "a.wav", np.stack([left, right], axis=1), SAMPLE_RATE, "FLOAT")
    is_wrong = np.abs(load_audio(tmp_path / "a.wav").numpy() - left) > 1e-6
    assert is_wrong.sum() < SAMPLE_RATE / 4


def test_unrelated_channels_give_their_mean(tmp_path: Path) -> None:
    channels = np.random.default_rng(0).normal([0.2, -0.2], 0.01, (SAMPLE_RATE, 2))  # only their offsets are opposite
    soundfile.write(tmp_path / "a.wav", channels, SAMPLE_RATE, "FLOAT")
    np.testing.assert_allclose(load_audio(tmp_path / "a.wav"), channels.mean(axis=1), atol=1e-6)


def test_high_notes_do_not_alias(tmp_path: Path) -> None:
    assert load_audio(save(tmp_path / "a.wav", samples=tone(48_000, hertz=12_000)))[500:-500].abs().max() < 1e-3


@pytest.mark.parametrize("kind", [*CODECS, "ogg"])
def test_contents_decide_the_format(tmp_path: Path, capfd: pytest.CaptureFixture, kind: str) -> None:
    assert_is_the_tone(load_audio(str(save(tmp_path / f"a.{kind}").rename(tmp_path / "Mémo 1.WAV"))))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "opus", "webm", "caf"])
def test_files_written_to_a_pipe_load(tmp_path: Path, kind: str) -> None:
    assert_is_the_tone(load_audio(save(tmp_path / f"a.{kind}", piped=True)))


@pytest.mark.parametrize("riff", [0, 36, 2 * SECONDS * SAMPLE_RATE + 36, 0x8000_0024])
@pytest.mark.parametrize("data", [0, 2 * SECONDS * SAMPLE_RATE + 44, 0x7FFF_F000, 0xFFFF_FFFF])
def test_wrong_sizes_in_a_wav_header_are_ignored(tmp_path: Path, riff: int, data: int) -> None:
    path = tmp_path / "a.wav"
    soundfile.write(path, tone(SAMPLE_RATE), SAMPLE_RATE)
    wav = bytearray(path.read_bytes())
    struct.pack_into("<I", wav, 4, riff)
    struct.pack_into("<I", wav, 40, data)
    path.write_bytes(wav)
    assert_is_the_tone(load_audio(path))


@pytest.mark.parametrize("loud_half", [0, 1])
def test_variable_rate_mp3_without_xing_header_is_read_to_its_end(tmp_path: Path, loud_half: int) -> None:
    halves = np.zeros((2, SECONDS * 24_000), np.float32)
    halves[loud_half] = np.random.default_rng(0).uniform(-0.5, 0.5, halves.shape[1])
    path = save(tmp_path / "a.mp3", piped=True, samples=halves.ravel(), variable_rate=True)
    assert len(load_audio(path)) / SAMPLE_RATE == pytest.approx(SECONDS, abs=0.06)


@pytest.mark.parametrize("piped", [False, True])
def test_mp3_with_cover_art_and_tags_loads(tmp_path: Path, piped: bool) -> None:
    path = save(tmp_path / "a.mp3", piped=piped)
    picture = b"\0image/jpeg\0\3\0" + np.random.default_rng(0).bytes(100_000)
    frame = b"APIC" + struct.pack(">IH", len(picture), 0) + picture
    id3 = b"ID3\3\0\0" + bytes(len(frame) >> shift & 0x7F for shift in (21, 14, 7, 0)) + frame
    path.write_bytes(id3 + path.read_bytes() + b"TAGCaf\xe9".ljust(128, b"\0"))
    assert_is_the_tone(load_audio(path))


@pytest.mark.parametrize("samples", [0, 100])
def test_a_valid_file_may_hold_next_to_nothing(tmp_path: Path, samples: int) -> None:
    soundfile.write(tmp_path / "a.wav", np.zeros(samples), SAMPLE_RATE)
    assert load_audio(tmp_path / "a.wav").shape == (samples,)


@pytest.mark.parametrize("kind", [*CODECS, "ogg"])
def test_a_truncated_file_gives_what_it_holds(tmp_path: Path, kind: str) -> None:
    path = save(tmp_path / f"a.{kind}", np.random.default_rng(0).uniform(-0.5, 0.5, SECONDS * 48_000).astype("float32"))
    whole, content = load_audio(path), path.read_bytes()
    path.write_bytes(content[: int(0.7 * len(content))])
    part = load_audio(path)
    assert len(part) / len(whole) == pytest.approx(0.7, abs=0.1)
    torch.testing.assert_close(part[:-2000], whole[: len(part) - 2000], atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["flac", "m4a", "webm"])
def test_damage_gets_one_warning_each_time(tmp_path: Path, capfd: pytest.CaptureFixture, kind: str) -> None:
    path = save(tmp_path / f"a.{kind}")
    path.write_bytes(path.read_bytes()[:-5001])
    for _ in range(2):
        load_audio(path)
        (line,) = capfd.readouterr().err.splitlines()
        assert line.startswith(f"warning: {path}: ")


@pytest.mark.parametrize("kind", ["wav", "flac", "m4a", "webm", "ogg"])
def test_a_file_that_ends_in_its_header_is_refused(tmp_path: Path, kind: str) -> None:
    path = save(tmp_path / f"a.{kind}")
    path.write_bytes(path.read_bytes()[:30])
    assert_refused(path, "damaged")


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS", "MPEG_LAYER_III"])
def test_joined_recordings_may_differ_in_format(tmp_path: Path, subtype: str) -> None:
    path, content = tmp_path / ("a.mp3" if subtype == "MPEG_LAYER_III" else "a.ogg"), b""
    parts = [(300, 48_000, 1, 0.9), (400, 48_000, 1, 0.1), (500, 48_000, 2, 0.5), (600, 16_000, 1, 0.5)]
    for hertz, rate, channels, compression in parts:
        samples = np.tile(tone(rate, hertz)[: 2 * rate, None], channels)
        soundfile.write(path, samples, rate, subtype, compression_level=compression)
        content += path.read_bytes()
    path.write_bytes(content)
    loaded = load_audio(path)
    assert len(loaded) / SAMPLE_RATE == pytest.approx(8, abs=0.3)
    spectra = [torch.fft.rfft(part[8_000:24_000]).abs() for part in loaded.chunk(4)]
    assert [int(spectrum.argmax()) for spectrum in spectra] == [300, 400, 500, 600]
    assert [float(spectrum.max()) / 8_000 for spectrum in spectra] == pytest.approx([0.5] * 4, rel=0.1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{folder}/a.mp3\n#EXT-X-ENDLIST\n"),
        ("list.wav", "ffconcat version 1.0\nfile a.mp3\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path: Path, name: str, text: str) -> None:
    save(tmp_path / "a.mp3")
    (tmp_path / name).write_text(text.format(folder=tmp_path))
    with av.open(tmp_path / name) as container:
        assert container.streams.audio  # FFmpeg follows it by default
    assert_refused(tmp_path / name, "not audio")


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.m4a", "a.raw"])
def test_text_is_refused(tmp_path: Path, capfd: pytest.CaptureFixture, name: str) -> None:
    (tmp_path / name).write_text("<html>Not found</html>\n" * 100)
    assert_refused(tmp_path / name, "not audio")
    assert capfd.readouterr().err == ""


def test_missing_and_empty_files_and_folders_are_refused(tmp_path: Path) -> None:
    assert_refused(tmp_path / "a.wav", "No such file")
    (tmp_path / "a.wav").touch()
    assert_refused(tmp_path / "a.wav", "empty")
    assert_refused(tmp_path, "directory")


def test_video_without_sound_is_refused(tmp_path: Path) -> None:
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        container.mux(stream.encode(frame) + stream.encode())
    assert_refused(tmp_path / "a.mp4", "no sound")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_samples_must_be_finite(tmp_path: Path, value: float) -> None:
    soundfile.write(tmp_path / "a.wav", [0.0, value, 0.0], SAMPLE_RATE, "FLOAT")
    assert_refused(tmp_path / "a.wav", "NaN or infinite")


@pytest.mark.parametrize("kind", CODECS)
def test_long_audio_is_refused_from_its_header(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, kind: str) -> None:
    monkeypatch.setattr(audio, "MAX_SECONDS", SECONDS - 1)
    monkeypatch.delattr(audio, "_mix")
    assert_refused(save(tmp_path / f"a.{kind}"), "limit")


def test_long_audio_of_unstated_length_is_refused_too(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(audio, "MAX_SECONDS", SECONDS - 1)
    assert_refused(save(tmp_path / "a.flac", piped=True), "limit")


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac"])
def test_ordinary_files_need_no_pyav(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, kind: str) -> None:
    path = save(tmp_path / f"a.{kind}")
    monkeypatch.setitem(sys.modules, "av", None)
    assert_is_the_tone(load_audio(path))


def test_importing_needs_no_audio_library() -> None:
    code = "import sys; sys.modules.update(av=None, soundfile=None, soxr=None); import hw_asr.audio"
    subprocess.run([sys.executable, "-c", code], check=True)
