"""What every speech model does: cut recordings into pieces, and decode the pieces in batches."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from hw_asr.cutting import cut_at_pauses
from hw_asr.loops import start_of_loop
from hw_kernels.errors import warn
from hw_llm_decode.loading import Model
from hw_llm_decode.session import Session, Watch

LOOP_TEST_STEPS = 16  # a text is tested for a loop once in so many steps


@dataclass(frozen=True)
class Transcript:
    text: str
    token_ids: list[int]  # the generated tokens, without the prompt, the timestamps and the end token
    language: str | None = field(default=None, compare=False)  # the code that was given or detected, if there is one


@dataclass
class ClipState:
    """One clip that is being transcribed."""

    number: int
    language: str | None
    confidence: float = 0.0  # the probability of that language, which is 1 if the language was given


@dataclass
class Piece:
    """A part of a clip that is transcribed by itself. The model may need several passes to get through it."""

    audio: Tensor  # the part that has not been transcribed yet
    clip: ClipState
    is_timed: bool = False  # if true, the model writes timestamps
    is_speech: bool = True  # what the model thinks of the audio of its last pass
    heard: list[int] = field(default_factory=list)


class Recognizer(Model, ABC):
    longest_piece: int  # in samples
    longest_pass: int  # the most samples that the model hears at once
    stops: frozenset[int]
    time_zero: int  # the first token that is a timestamp; a model without timestamps gives its vocabulary's size

    @abstractmethod
    def begin(self, pieces: Sequence[Piece]) -> Session:
        """Encode a batch of pieces, and choose each piece's first token. The caller owns the returned session."""

    @abstractmethod
    def language_code(self, language: str | None) -> str | None:
        """The model's own code for a language that the user names."""

    def advance(self, piece: Piece, ids: list[int]) -> None:
        """Keep the tokens of a pass, and drop the audio that they cover. By default, one pass covers a whole piece."""
        piece.heard, piece.audio = ids, piece.audio[:0]

    def transcribe(
        self, clips: Sequence[Tensor], language: str | None = None, batch: int | None = None, watch: Watch | None = None
    ) -> list[Transcript]:
        """Transcribe clips of 16 kHz audio, of any length. By default a batch is 16 pieces on a GPU, and 1 on a CPU."""
        batch = batch or (16 if self.weights.device.type == "cuda" else 1)
        pieces = list(self.pieces(clips, language))
        for is_timed in (False, True):  # the two kinds have different prompts, so they cannot share a batch
            waiting = deque(piece for piece in pieces if piece.is_timed == is_timed)
            while group := [waiting.popleft() for _ in range(min(batch, len(waiting)))]:
                for piece, ids in zip(group, self._one_pass(group, watch), strict=True):
                    self.advance(piece, ids)
                waiting.extendleft(piece for piece in reversed(group) if len(piece.audio))

        by_clip: list[list[Piece]] = [[] for _ in clips]
        for piece in pieces:
            by_clip[piece.clip.number].append(piece)
        return [self._transcript(each) for each in by_clip]

    def pieces(self, clips: Sequence[Tensor], language: str | None = None) -> Iterator[Piece]:
        code = self.language_code(language)
        for number, samples in enumerate(clips):
            clip = ClipState(number, code, confidence=1.0 if code else 0.0)
            yield from (Piece(audio, clip) for audio in cut_at_pauses(samples, self.longest_piece))

    def _one_pass(self, pieces: Sequence[Piece], watch: Watch | None) -> list[list[int]]:
        answers: list[list[int]] = [[] for _ in pieces]
        with self.begin(pieces) as session:
            for step in session.stream(session.decoder.context, self.stops, watch, refuse_nan=True):
                for seat, token in step.items():
                    answers[seat].append(token)
                    is_due = len(answers[seat]) % LOOP_TEST_STEPS == 0
                    if is_due and (start := self._start_of_loop(answers[seat], pieces[seat])):
                        warn("the model repeated a phrase without end, so the repeats were removed from the text")
                        del answers[seat][start:]
                        session.release(seat)
        return answers

    def _start_of_loop(self, ids: list[int], piece: Piece) -> int | None:
        """The timestamps in a loop may advance, so only the words are compared."""
        words = [index for index, token in enumerate(ids) if token < self.time_zero]
        start = start_of_loop([ids[index] for index in words], min(len(piece.audio), self.longest_pass))
        return words[start] if start else None

    def _transcript(self, pieces: Sequence[Piece]) -> Transcript:
        tokenizer, parts = self.weights.checkpoint.tokenizer, [piece.heard for piece in pieces]
        texts = [tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False) for ids in parts]
        language = pieces[0].clip.language if pieces else None
        return Transcript("".join(spaced(texts)), [token for ids in parts for token in ids], language)


def spaced(texts: Sequence[str]) -> Iterator[str]:
    """Put a space before each piece after the first, unless the piece's writing system uses no spaces."""
    for index, text in enumerate(texts):
        yield f" {text}" if index and text[:1].isalnum() and text[0] < "\u0e00" else text
