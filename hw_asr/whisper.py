"""Whisper, of any size: greedy transcription without timestamps."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor

from hw_asr.encoder import Encoder, EncoderConfig, Names
from hw_asr.mel import HOP
from hw_asr.recognizer import Piece, Recognizer
from hw_asr.whisper_decoder import WhisperCache, WhisperDecoder
from hw_asr.windows import Windows
from hw_kernels.errors import UserError, suggest
from hw_kernels.plan import Plan
from hw_llm_decode.config import stop_tokens
from hw_llm_decode.session import Session, SpareSession
from hw_llm_decode.weights import Weights

NAMES = Names("self_attn_layer_norm", "out_proj", "final_layer_norm", "", "layer_norm")


class WhisperSession(Session):
    """This session also owns the encoder's CUDA graph, because that graph writes into this session's cache."""

    def __init__(self, model: "Whisper", batch: int) -> None:
        decoder, encoder, never = model.decoder, model.encoder, model.never
        super().__init__(model, decoder, batch, lambda logits, _: decoder.ops.argmax(logits + never))
        cache, windows = cast(WhisperCache, self.cache), Windows[None](model, model.longest_piece)
        self.listen = partial(windows.hear, encode=lambda audio: decoder.listen(encoder(audio), cache))


class Whisper(Recognizer):
    def __init__(self, weights: Weights, plan: Plan) -> None:
        super().__init__(weights, plan)
        config, settings = weights.checkpoint.config, weights.checkpoint.config | weights.checkpoint.generation
        shape = EncoderConfig(
            mels=config["num_mel_bins"],
            frames=config["max_source_positions"],
            width=config["d_model"],
            hidden=config["encoder_ffn_dim"],
            heads=config["encoder_attention_heads"],
            layers=config["encoder_layers"],
            names=NAMES,
            rope=None,
        )
        self.encoder = Encoder(shape, weights.under("model.encoder"), plan, plan.bind("encoder.stem", Encoder.uses))
        self.decoder = WhisperDecoder(config, weights.under("model.decoder"), plan)
        self.scopes = [*self.encoder.scopes, *self.decoder.scopes]
        self.longest_piece = 2 * shape.frames * HOP

        # The prompt is: start, language, task, no timestamps. English-only models leave out the middle two.
        self.start, self.stops = settings["decoder_start_token_id"], stop_tokens(settings)
        self.languages = {token.strip("<|>"): number for token, number in settings.get("lang_to_id", {}).items()}
        self.task = [settings["task_to_id"]["transcribe"]] if self.languages else []
        self.task += [settings["no_timestamps_token_id"]] if "no_timestamps_token_id" in settings else []
        self.never = self._forbidding(settings.get("suppress_tokens") or [])
        self.never_first = self.never + self._forbidding(settings.get("begin_suppress_tokens") or [])
        self._spare = SpareSession[WhisperSession]()

    def begin(self, pieces: Sequence[Piece]) -> Session:
        session = self._spare.take(len(pieces), lambda: WhisperSession(self, len(pieces)))
        session.listen([piece.audio for piece in pieces])
        session.restart()
        session.step(torch.full((len(pieces),), self.start))
        if self.languages:
            session.step(self._language_tokens(pieces, session.logits))
        for token in self.task:
            session.step(torch.full((len(pieces),), token))
        session.tokens.copy_(self.decoder.ops.argmax(session.logits + self.never_first)[:, None])
        return session

    def language_code(self, language: str | None) -> str | None:
        """`language` is a code such as "de", or a name such as "German"."""
        known = self.languages or {"en": None}
        if language is None or language in known:
            return language
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        code = TO_LANGUAGE_CODE.get(language.lower(), language.lower())
        if code not in known:
            names = [name for name, each in TO_LANGUAGE_CODE.items() if each in known]
            hint = suggest(language.lower(), [*known, *names], otherwise="give a code such as 'en'")
            raise UserError(f"{self.weights.checkpoint.name} does not know the language '{language}'; {hint}")
        return str(code)

    def _language_tokens(self, pieces: Sequence[Piece], logits: Tensor) -> Tensor:
        """To detect the language, take the most likely language token after the start token."""
        if any(piece.clip.language is None for piece in pieces):
            codes, guesses = list(self.languages), self.decoder.ops.argmax(logits[:, list(self.languages.values())])
            for piece, guess in zip(pieces, guesses.tolist(), strict=True):
                piece.clip.language = piece.clip.language or codes[guess]
        return torch.tensor([self.languages[str(piece.clip.language)] for piece in pieces])

    def _forbidding(self, tokens: Iterable[int]) -> Tensor:
        """What to add to the logits so that these tokens are never chosen."""
        forbidden = torch.isin(torch.arange(len(self.decoder.table)), torch.tensor(list(tokens), dtype=torch.int64))
        return torch.where(forbidden, -torch.inf, 0.0).to(self.weights.device)
