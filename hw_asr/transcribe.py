"""Audio in, text out.

>>> model = load_recognizer("whisper-tiny", kernels="torch")
>>> model.transcribe([load_audio("speech.wav")])[0].text
"""

from hw_asr.audio import load_audio
from hw_asr.glm_asr import GlmAsr
from hw_asr.recognizer import Recognizer
from hw_asr.whisper import Whisper
from hw_kernels.errors import UsageError, UserError
from hw_kernels.plan import Plan
from hw_llm_decode.loading import load, open_weights
from hw_llm_decode.weights import Format, Weights

__all__ = ["DEFAULT_MODEL", "FAMILIES", "build_recognizer", "load_audio", "load_recognizer"]

DEFAULT_MODEL = "openai/whisper-tiny"
FAMILIES: dict[str, type[Whisper | GlmAsr]] = {"whisper": Whisper, "glmasr": GlmAsr}


def build_recognizer(weights: Weights, plan: Plan) -> Recognizer:
    family = weights.checkpoint.config.get("model_type")
    if family not in FAMILIES:
        raise UserError(
            f"the architecture '{family}' is not a speech model that we support; use one of: {', '.join(FAMILIES)}"
        )
    if (form := weights.format) is not Format.FULL:
        raise UsageError(f"{form} weights are for language models, and {weights.checkpoint.name} is a speech model")
    return FAMILIES[family](weights, plan)


def load_recognizer(
    model: str = DEFAULT_MODEL,
    kernels: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    random_weights: bool = False,
) -> Recognizer:
    """`model` is a hub id, a folder or a short name; `kernels` is a plan."""
    return load(build_recognizer, open_weights(model, device, dtype, random_weights), kernels)
