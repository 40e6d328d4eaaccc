"""What every speech model does: cut recordings into pieces, and decode the pieces in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from hw_asr.cutting import cut_at_pauses
from hw_llm_decode.loading import Model
from hw_llm_decode.session import Session, Watch


@dataclass(frozen=True)
class Transcript:
    text: str
    token_ids: list[int]  # those generated, without the prompt and the end token


@dataclass
class Recording:
    """One clip on its way through the model. A language that is not given is detected in its first piece."""

    number: int
    language: str | None


@dataclass(frozen=True)
class Piece:
    audio: Tensor
    recording: Recording


class Recognizer(Model, ABC):
    longest_piece: int  # in samples
    stops: frozenset[int]

    @abstractmethod
    def begin(self, pieces: Sequence[Piece]) -> Session:
        """Listen to a batch of pieces. The caller owns the session, which has chosen each one's first token."""

    @abstractmethod
    def language_code(self, language: str | None) -> str | None:
        """The model's name for a language that it can be told to expect."""

    def transcribe(
        self, clips: Sequence[Tensor], language: str | None = None, batch: int | None = None, watch: Watch | None = None
    ) -> list[Transcript]:
        """Clips of 16 kHz audio, of any length. By default a GPU takes 16 pieces at a time, and a CPU one."""
        batch = batch or (16 if self.weights.device.type == "cuda" else 1)
        pieces = list(self.pieces(clips, language))
        heard: list[list[list[int]]] = [[] for _ in clips]
        for start in range(0, len(pieces), batch):
            with self.begin(group := pieces[start : start + batch]) as session:
                answers = session.collect(session.stream(session.decoder.context, self.stops, watch))
            for piece, ids in zip(group, answers, strict=True):
                heard[piece.recording.number].append(ids)
        return [self.transcript(parts) for parts in heard]

    def pieces(self, clips: Sequence[Tensor], language: str | None = None) -> Iterator[Piece]:
        code = self.language_code(language)
        for number, clip in enumerate(clips):
            recording = Recording(number, code)
            yield from (Piece(audio, recording) for audio in cut_at_pauses(clip, self.longest_piece))

    def transcript(self, parts: Sequence[list[int]]) -> Transcript:
        tokenizer = self.weights.checkpoint.tokenizer
        texts = [tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False) for ids in parts]
        return Transcript("".join(spaced(texts)), [token for ids in parts for token in ids])


def spaced(texts: Sequence[str]) -> Iterator[str]:
    """Later pieces start with a space, unless their script uses none."""
    for index, text in enumerate(texts):
        yield f" {text}" if index and text[:1].isalnum() and text[0] < "\u0e00" else text
