"""GLM-ASR-Nano: an encoder turns audio into vectors that a Llama decoder reads as if they were tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE
from hw_asr.encoder import Encoder, EncoderConfig, Names
from hw_asr.layers import activation_of, read_linear
from hw_asr.mel import HOP, MEL_SETTINGS
from hw_asr.recognizer import Piece, Recognizer
from hw_asr.windows import Windows
from hw_kernels.errors import UsageError, UserError
from hw_kernels.plan import Plan
from hw_llm_decode.config import read_config
from hw_llm_decode.model import Decoder
from hw_llm_decode.session import Session, SpareSession
from hw_llm_decode.settings import given, require, require_multiple, token_ids
from hw_llm_decode.weights import Weights

NAMES = Names("input_layernorm", "o_proj", "post_attention_layernorm", "mlp.", "norm")
MERGED = 4  # encoder frames per audio token

# The tokens of the chat template around the audio. AFTER_AUDIO includes "Please transcribe this audio into text".
BEFORE_AUDIO = (59253, 10, 59261)
AFTER_AUDIO = (59262, 59253, 10, 14215, 1700, 8091, 643, 14812, 1636, 2815, 59254, 10)


class GlmAsr(Recognizer):
    def __init__(self, weights: Weights, plan: Plan) -> None:
        super().__init__(weights, plan)
        checkpoint = weights.checkpoint
        audio, text = checkpoint.config["audio_config"], checkpoint.config["text_config"]
        require(preprocessor := checkpoint.settings("preprocessor_config.json"), MEL_SETTINGS)
        require_multiple(audio, "hidden_size", "num_attention_heads")
        heads = audio["num_attention_heads"]
        require(audio, {"num_key_value_heads": (heads,), "head_dim": (audio["hidden_size"] // heads,)})
        self.window = preprocessor.get("chunk_length", 30) * SAMPLE_RATE
        shape = EncoderConfig(
            mels=audio["num_mel_bins"],
            frames=self.window // HOP // 2,
            width=audio["hidden_size"],
            hidden=audio["intermediate_size"],
            heads=heads,
            layers=audio["num_hidden_layers"],
            activation=activation_of(audio, "hidden_act"),
            names=NAMES,
            rope=given(audio["rope_parameters"]),
        )
        config = read_config(text | {"tie_word_embeddings": checkpoint.config["tie_word_embeddings"]})
        if config.vocabulary <= max(AFTER_AUDIO):
            raise UserError(f"{checkpoint.name}: a vocabulary of {config.vocabulary} cannot hold GLM-ASR's prompt")

        self.activation = activation_of(checkpoint.config, "projector_hidden_act")
        self.stem = plan.bind("encoder.stem", (*Encoder.uses, *([] if self.activation else ["linear_gelu"]), "linear"))
        self.encoder = Encoder(shape, weights.under("audio_tower"), plan, self.stem)
        self.up = read_linear(weights, "multi_modal_projector.linear_1", 2 * config.width, MERGED * shape.width)
        self.down = read_linear(weights, "multi_modal_projector.linear_2", config.width, 2 * config.width)
        self.decoder = Decoder(config, weights.under("language_model"), plan, samples=False)
        self.scopes = [*self.encoder.scopes, *self.decoder.scopes]
        self.time_zero = config.vocabulary
        self.stops = frozenset(token_ids(checkpoint.generation, "eos_token_id", config.vocabulary))

        # One prompt can hold many windows. Half of the context is reserved for the transcript.
        self.longest_pass = self.longest_piece = max(1, config.context // (2 * shape.frames // MERGED)) * self.window
        self.template = torch.tensor(BEFORE_AUDIO + AFTER_AUDIO).to(weights.device)
        self._windows: Windows[Tensor] = Windows(self, self.window)
        self._spare = SpareSession[Session]()

    def begin(self, pieces: Sequence[Piece]) -> Session:
        windows = [piece.audio.split(self.window) for piece in pieces]
        encoded = iter(self._windows.hear([window for each in windows for window in each], self.audio_tokens))
        before, after = self.decoder.embed(self.template).split([len(BEFORE_AUDIO), len(AFTER_AUDIO)])
        prompts = [
            torch.cat([before, *(next(encoded)[: tokens_for(len(window))] for window in each), after])
            for each in windows
        ]
        lengths = [len(prompt) for prompt in prompts]
        if max(lengths) >= self.decoder.context:
            raise UserError(f"audio of {max(lengths)} tokens leaves no room in a context of {self.decoder.context}")

        seats, argmax = len(pieces), self.decoder.ops.argmax
        session = self._spare.take(seats, lambda: Session(self, self.decoder, seats, lambda logits, _: argmax(logits)))
        session.extend_embedded(torch.cat(prompts), {session.admit(): length for length in lengths})
        return session

    def audio_tokens(self, audio: Tensor) -> Tensor:
        """audio [windows, samples] -> [windows, frames / MERGED, the decoder's width]"""
        merged = self.encoder(audio).unflatten(1, (-1, MERGED)).flatten(2)
        if self.activation:
            return self.stem.linear(self.activation(self.stem.linear(merged, *self.up)), *self.down)
        return self.stem.linear(self.stem.linear_gelu(merged, *self.up), *self.down)

    def language_code(self, language: str | None) -> None:
        if language is not None:
            raise UsageError("GLM-ASR has no language setting; leave out --language")


def tokens_for(samples: int) -> int:
    """How many of a window's audio tokens are kept. The other tokens cover only the window's padding."""
    return (-(-samples // HOP) + 1) // (2 * MERGED)
