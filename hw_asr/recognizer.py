"""What every speech model does: cut recordings into pieces, and decode the pieces in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from hw_asr.cutting import cut_at_pauses
from hw_llm_decode.loading import Model
from hw_llm_decode.session import Session, Watch


@dataclass(frozen=True)
class Transcript:
    text: str
    token_ids: list[int]  # the generated tokens, without the prompt and the end token
    language: str | None = field(default=None, compare=False)  # the code that was given or detected, if there is one


@dataclass
class ClipState:
    """One clip that is being transcribed. If no language is given, the language is detected in the first piece."""

    number: int
    language: str | None


@dataclass(frozen=True)
class Piece:
    audio: Tensor
    clip: ClipState


class Recognizer(Model, ABC):
    longest_piece: int  # in samples
    stops: frozenset[int]

    @abstractmethod
    def begin(self, pieces: Sequence[Piece]) -> Session:
        """Encode a batch of pieces, and choose each piece's first token. The caller owns the returned session."""

    @abstractmethod
    def language_code(self, language: str | None) -> str | None:
        """The model's own code for a language that the user names."""

    def transcribe(
        self, clips: Sequence[Tensor], language: str | None = None, batch: int | None = None, watch: Watch | None = None
    ) -> list[Transcript]:
        """Transcribe clips of 16 kHz audio, of any length. By default a batch is 16 pieces on a GPU, and 1 on a CPU."""
        batch = batch or (16 if self.weights.device.type == "cuda" else 1)
        pieces = list(self.pieces(clips, language))
        heard: list[list[list[int]]] = [[] for _ in clips]
        for start in range(0, len(pieces), batch):
            with self.begin(group := pieces[start : start + batch]) as session:
                answers = session.collect(session.stream(session.decoder.context, self.stops, watch))
            for piece, ids in zip(group, answers, strict=True):
                heard[piece.clip.number].append(ids)
        languages = {piece.clip.number: piece.clip.language for piece in pieces}
        return [self.transcript(parts, languages.get(number)) for number, parts in enumerate(heard)]

    def pieces(self, clips: Sequence[Tensor], language: str | None = None) -> Iterator[Piece]:
        code = self.language_code(language)
        for number, samples in enumerate(clips):
            clip = ClipState(number, code)
            yield from (Piece(audio, clip) for audio in cut_at_pauses(samples, self.longest_piece))

    def transcript(self, parts: Sequence[list[int]], language: str | None = None) -> Transcript:
        tokenizer = self.weights.checkpoint.tokenizer
        texts = [tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False) for ids in parts]
        return Transcript("".join(spaced(texts)), [token for ids in parts for token in ids], language)


def spaced(texts: Sequence[str]) -> Iterator[str]:
    """Put a space before each piece after the first, unless the piece's writing system uses no spaces."""
    for index, text in enumerate(texts):
        yield f" {text}" if index and text[:1].isalnum() and text[0] < "\u0e00" else text
