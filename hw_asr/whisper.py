"""Whisper, of any size: greedy transcription. Long audio is read one window at a time, with timestamps."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE
from hw_asr.cutting import between_silences, is_audible, is_steady
from hw_asr.encoder import Encoder, EncoderConfig, Names
from hw_asr.layers import activation_of
from hw_asr.mel import HOP, MEL_SETTINGS
from hw_asr.recognizer import Piece, Recognizer
from hw_asr.timestamps import Timestamps, finished_part
from hw_asr.whisper_decoder import WhisperCache, WhisperDecoder
from hw_asr.whisper_prompt import Prompt
from hw_asr.windows import Windows
from hw_kernels.plan import Plan
from hw_llm_decode.session import Session, SpareSession
from hw_llm_decode.settings import require, require_multiple, token_ids
from hw_llm_decode.weights import Weights

NAMES = Names("self_attn_layer_norm", "out_proj", "final_layer_norm", "", "layer_norm")
# A window starts where the one before it ended. Longer audio is cut into pieces, so that a GPU has a batch to work on.
LONGEST_PIECE = 20 * 60 * SAMPLE_RATE
QUERIES_ON_A_CPU = 250  # the encoder is a fifth quicker when its scores fit in the CPU's cache
LIKELY = 0.5  # a probability


class WhisperSession(Session):
    """This session also owns the encoder's CUDA graph, because that graph writes into this session's cache."""

    def __init__(self, model: "Whisper", batch: int, is_timed: bool = False) -> None:
        decoder, encoder, never = model.decoder, model.encoder, model.never
        most_queries = None
        if is_timed and never.is_cpu and not model.plan.has_kernels:  # long audio is slow on a CPU, so save time there
            decoder, most_queries = decoder.with_head_by_columns(), QUERIES_ON_A_CPU
        rules = Timestamps(batch, len(never), min(model.stops), model.time_zero, never.device) if is_timed else None

        def choose(logits: Tensor, positions: Tensor) -> Tensor:
            return decoder.ops.argmax(rules.after(previous, logits + never) if rules else logits + never)

        super().__init__(model, decoder, batch, choose)
        self.rules, previous = rules, self.tokens
        cache, windows = cast(WhisperCache, self.cache), Windows[None](model, model.longest_pass)
        self.listen = partial(windows.hear, encode=lambda audio: decoder.listen(encoder(audio, most_queries), cache))


class Whisper(Recognizer):
    def __init__(self, weights: Weights, plan: Plan) -> None:
        super().__init__(weights, plan)
        config, self.settings = weights.checkpoint.config, weights.checkpoint.generation
        require(weights.checkpoint.settings("preprocessor_config.json"), MEL_SETTINGS)
        require(config, {"is_encoder_decoder": (True,), "is_causal": (None,)})
        for heads in ("encoder_attention_heads", "decoder_attention_heads"):
            require_multiple(config, "d_model", heads)
        shape = EncoderConfig(
            mels=config["num_mel_bins"],
            frames=config["max_source_positions"],
            width=config["d_model"],
            hidden=config["encoder_ffn_dim"],
            heads=config["encoder_attention_heads"],
            layers=config["encoder_layers"],
            activation=activation_of(config, "activation_function"),
            names=NAMES,
            rope=None,
        )
        self.encoder = Encoder(shape, weights.under("model.encoder"), plan, plan.bind("encoder.stem", Encoder.uses))
        self.decoder = WhisperDecoder(config, weights, plan)
        self.scopes = [*self.encoder.scopes, *self.decoder.scopes]

        vocabulary, self.prompt = config["vocab_size"], Prompt(weights.checkpoint)
        self.stops = frozenset(token_ids(self.settings, "eos_token_id", vocabulary))
        self.never = self._forbidding("suppress_tokens")
        self.never_first = self.never + self._forbidding("begin_suppress_tokens")
        self._spare = SpareSession[WhisperSession]()

        # The vocabulary ends with "no speech", "no timestamps", and a timestamp for each frame of the encoder.
        self.time_zero = (self.prompt.no_timestamps or vocabulary) + 1
        self.has_timestamps = bool(self.stops) and vocabulary - self.time_zero == shape.frames + 1
        self.longest_pass = 2 * shape.frames * HOP
        self.longest_piece = LONGEST_PIECE if self.has_timestamps else self.longest_pass

    def pieces(self, clips: Sequence[Tensor], language: str | None = None) -> Iterator[Piece]:
        for piece in super().pieces(clips, language):
            # Whisper invents text for a window that is silent up to its last second.
            is_long = len(piece.audio) > self.longest_pass
            for audio in filter(is_audible, between_silences(piece.audio)) if is_long else [piece.audio]:
                wants_timestamps = len(audio) > self.longest_pass or self.settings.get("return_timestamps", False)
                yield Piece(audio, piece.clip, is_timed=self.has_timestamps and wants_timestamps)

    def begin(self, pieces: Sequence[Piece]) -> Session:
        seats, is_timed = len(pieces), pieces[0].is_timed
        session = self._spare.take((seats, is_timed), lambda: WhisperSession(self, seats, is_timed))
        session.listen([piece.audio[: self.longest_pass] for piece in pieces])
        session.restart()
        session.step(torch.full((seats,), self.prompt.start))
        self._judge_the_audio(pieces, session.logits)
        if languages := self.prompt.languages:
            session.step(torch.tensor([languages[str(piece.clip.language)] for piece in pieces]))
        for token in self.prompt.after_the_language(is_timed):
            session.step(torch.full((seats,), token))

        logits = session.logits + self.never_first
        if session.rules:
            logits = session.rules.first(logits, self.settings.get("max_initial_timestamp_index", len(self.never)))
        session.tokens.copy_(self.decoder.ops.argmax(logits)[:, None])
        return session

    def advance(self, piece: Piece, ids: list[int]) -> None:
        window = piece.audio[: self.longest_pass]
        words, covered = finished_part(ids, self.time_zero, len(window)) if piece.is_timed else (ids, len(window))
        if piece.is_speech or not is_steady(window):  # neither test is reliable enough by itself
            piece.heard += words
        piece.audio = piece.audio[covered:]
        while len(piece.audio) and not is_audible(piece.audio[: self.longest_pass]):
            piece.audio = piece.audio[self.longest_pass :]

    def language_code(self, language: str | None) -> str | None:
        return self.prompt.language if language is None else self.prompt.code_of(language)

    def _judge_the_audio(self, pieces: Sequence[Piece], logits: Tensor) -> None:
        """After the start token, Whisper writes the token of a language, or the token for "no speech".

        Noise makes no language likely. So a clip keeps the best guess so far, until a window makes one language likely.
        """
        chances, languages = logits.softmax(dim=-1), self.prompt.languages
        if self.has_timestamps:
            for piece, no_speech in zip(pieces, chances[:, self.time_zero - 2].tolist(), strict=True):
                piece.is_speech = not no_speech > LIKELY
        if languages and any(piece.clip.confidence < LIKELY for piece in pieces):
            codes, ids = list(languages), list(languages.values())
            guesses = self.decoder.ops.argmax(logits[:, ids]).tolist()
            for piece, guess, row in zip(pieces, guesses, chances[:, ids].tolist(), strict=True):
                clip = piece.clip
                if clip.language is None or clip.confidence < min(row[guess], LIKELY):
                    clip.language, clip.confidence = codes[guess], row[guess]

    def _forbidding(self, key: str) -> Tensor:
        """What to add to the logits so that the tokens of this setting are never chosen."""
        added = torch.zeros(len(self.decoder.table))
        added[token_ids(self.settings, key, len(added))] = -torch.inf
        return added.to(self.weights.device)
