"""The tokens that Whisper reads before it writes: start, the language, the task, and "no timestamps".

English-only models leave out the language and the task.
"""

from collections.abc import Iterator
from typing import Any

from hw_kernels.errors import UserError, suggest
from hw_llm_decode.checkpoint import Checkpoint
from hw_llm_decode.settings import Settings

ENGLISH_ONLY_VOCABULARY = 51864  # multilingual models have more tokens
TASKS = ("transcribe", "translate")
TYPES = {
    **dict.fromkeys(("decoder_start_token_id", "no_timestamps_token_id", "max_initial_timestamp_index"), int),
    **dict.fromkeys(("lang_to_id", "task_to_id"), dict),
    "forced_decoder_ids": list,
    "return_timestamps": bool,
}


class Prompt:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, settings = checkpoint.name, checkpoint.generation
        if wrong := next(malformed(settings, checkpoint.config["vocab_size"]), None):
            raise UserError(f"{self.name} has a setting that is not valid: {wrong}")
        if "no_timestamps_token_id" not in settings and not checkpoint.random:
            settings = special_tokens(checkpoint) | settings
        self.start: int = (checkpoint.config | settings)["decoder_start_token_id"]
        self.no_timestamps: int | None = settings.get("no_timestamps_token_id")
        self.languages = {token.strip("<|>"): number for token, number in settings.get("lang_to_id", {}).items()}

        # A fine-tune may fix the language and the task. Older files do so with pairs of a position and a token.
        language, task = settings.get("language"), settings.get("task")
        forced = [] if language or task else [token for _, token in settings.get("forced_decoder_ids", ())]
        if self.no_timestamps and forced == [self.no_timestamps]:  # the prompt of an English-only model
            self.languages = {}
        tasks = settings.get("task_to_id", {}) if self.languages else {}
        codes = {number: code for code, number in self.languages.items()}
        self.language = self.code_of(str(language)) if language else next(filter(None, map(codes.get, forced)), None)
        self.task = [token for token in forced if token not in (None, self.no_timestamps, *codes)]
        if task and task not in TASKS:
            raise UserError(f"{self.name} has the setting task = {task}; choose from {', '.join(TASKS)}")
        if tasks and not self.task:
            self.task = [tasks[task or "transcribe"]]

    def code_of(self, language: str) -> str:
        """`language` is a code such as "de", a name such as "German", or a token such as "<|de|>"."""
        known, name = self.languages or {"en": None}, language.lower().strip("<|>")
        if name in known:
            return name
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        if (code := TO_LANGUAGE_CODE.get(name)) not in known:
            names = [each for each in TO_LANGUAGE_CODE if TO_LANGUAGE_CODE[each] in known]
            hint = suggest(name, [*known, *names], otherwise="give a code such as 'en'")
            raise UserError(f"{self.name} does not know the language '{language}'; {hint}")
        return str(code)

    def after_the_language(self, timestamps: bool) -> list[int]:
        return self.task if timestamps or self.no_timestamps is None else [*self.task, self.no_timestamps]


def malformed(settings: Settings, vocabulary: int) -> Iterator[str]:
    yield from (key for key, kind in TYPES.items() if not isinstance(settings.get(key, kind()), kind))
    pairs = settings.get("forced_decoder_ids", [])
    yield from ("forced_decoder_ids" for pair in pairs if not (isinstance(pair, list) and len(pair) == 2))
    tokens = {key: list(settings.get(key, {}).values()) for key in ("lang_to_id", "task_to_id")}
    tokens |= {key: [settings.get(key, 0)] for key in ("decoder_start_token_id", "no_timestamps_token_id")}
    tokens["forced_decoder_ids"] = [token for _, token in pairs if token is not None]
    yield from (key for key, ids in tokens.items() if not all(each in range(vocabulary) for each in ids))


def special_tokens(checkpoint: Checkpoint) -> Settings:
    """Older checkpoints do not list the prompt's tokens in their settings, but their tokenizers have them."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    vocabulary = checkpoint.tokenizer.get_added_vocab()
    found: dict[str, Any] = {"no_timestamps_token_id": vocabulary.get("<|notimestamps|>")}
    if checkpoint.generation.get("is_multilingual", checkpoint.config["vocab_size"] != ENGLISH_ONLY_VOCABULARY):
        found["lang_to_id"] = {code: vocabulary[f"<|{code}|>"] for code in LANGUAGES if f"<|{code}|>" in vocabulary}
        found["task_to_id"] = {task: vocabulary[f"<|{task}|>"] for task in TASKS if f"<|{task}|>" in vocabulary}
    return found
