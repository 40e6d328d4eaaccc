"""The same work in transformers, eager and compiled: the peer that our times are set beside."""

import gc
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE
from hw_asr.glm_asr import AFTER_AUDIO, BEFORE_AUDIO, tokens_for
from hw_course.bench.report import Row
from hw_course.bench.tasks import Speech, Task, Text
from hw_course.bench.timing import enter_totals, wall_ms
from hw_llm_decode.weights import Weights

Generate = Callable[..., list[Tensor]]  # generate's options -> each sequence's new tokens


def measure_transformers(task: Task, repeats: int, stage: Callable[[str], None]) -> Iterator[Row]:
    """With a static cache, `generate` compiles its decode step; it does so only on a GPU."""
    modes: dict[str, dict[str, str]] = {"eager": {}}
    if task.weights.device.type == "cuda":
        modes["compiled"] = {"cache_implementation": "static"}
    model = their_model(task.weights)
    for mode, options in modes.items():
        row = task.new_row(f"transformers {mode}")
        row.mode, row.status = mode, "PEER"
        if len(modes) == 1:
            row.notes.append("transformers compiles only on a GPU, so it has no compiled row here.")
        stage(f"{row.model} on {row.kernels}")
        with torch.no_grad():
            measure_mode(task, model, partial(generator(task, model), do_sample=False, **options), repeats, row)
        yield row
    del model
    gc.collect()


def measure_mode(task: Task, model: Any, generate: Generate, repeats: int, row: Row) -> None:
    device, transcribing = task.weights.device, isinstance(task, Speech) and task.trained
    whole = generate if transcribing else partial(generate, max_new_tokens=task.new_tokens)
    if not transcribing:
        model.generation_config.eos_token_id = None  # like ours, it decodes a fixed number of tokens
    if device.type == "cuda":
        warm_up(whole)
    totals, outputs = zip(*(wall_ms(whole, device) for _ in range(repeats)), strict=True)
    row.new_tokens = sum(map(len, outputs[-1]))
    if not transcribing and task.new_tokens > 1:
        first = partial(generate, max_new_tokens=1)
        row.first_token_ms = statistics.median(wall_ms(first, device)[0] for _ in range(repeats))
        row.step_ms = (statistics.median(totals) - row.first_token_ms) / (task.new_tokens - 1)
    enter_totals(row, totals)

    if isinstance(task, Speech):
        spoken = outputs[-1] if task.trained else []
        task.score(
            None, [task.weights.checkpoint.tokenizer.decode(ids, skip_special_tokens=True) for ids in spoken], row
        )
    elif isinstance(task, Text) and task.trained:
        row.perplexity = task.perplexity(lambda ids: model(torch.tensor([ids], device=device)).logits[0])


def warm_up(work: Callable[[], Any]) -> None:
    """The first run compiles, and the second records CUDA graphs."""
    work()
    work()


def their_model(weights: Weights) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    checkpoint = weights.checkpoint
    auto = {"whisper": transformers.AutoModelForSpeechSeq2Seq, "glmasr": transformers.AutoModelForSeq2SeqLM}.get(
        checkpoint.config["model_type"], transformers.AutoModelForCausalLM
    )
    if not checkpoint.random:
        checkpoint.fetch_weights()  # transformers then reads the same files as we do, and needs no network
        return auto.from_pretrained(checkpoint.folder, dtype=weights.dtype).to(weights.device).eval()
    with weights.device:
        return auto.from_config(transformers.AutoConfig.for_model(**checkpoint.config), dtype=weights.dtype).eval()


def generator(task: Task, model: Any) -> Generate:
    if isinstance(task, Speech):
        return partial(transcribe, task, model)
    assert isinstance(task, Text)
    return partial(continue_prompts, model, torch.tensor(task.prompts, device=task.weights.device))


def continue_prompts(model: Any, ids: Tensor, attention_mask: Tensor | None = None, **options: Any) -> list[Tensor]:
    mask = torch.ones_like(ids) if attention_mask is None else attention_mask
    return list(model.generate(input_ids=ids, attention_mask=mask, pad_token_id=0, **options)[:, ids.shape[1] :].cpu())


def transcribe(task: Speech, model: Any, **options: Any) -> list[Tensor]:
    """The log-mel is made on the device, and timed, as ours is. Only a clip's first 30 s are heard."""
    from transformers import GenerationMixin, WhisperFeatureExtractor

    device, is_whisper = task.weights.device, model.config.model_type == "whisper"
    extractor = WhisperFeatureExtractor((model.config if is_whisper else model.config.audio_config).num_mel_bins)
    sequences = []
    for start in range(0, len(task.audio), task.batch):
        clips = [clip[: extractor.n_samples].numpy() for clip in task.audio[start : start + task.batch]]
        heard = extractor(
            clips, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True, device=str(device)
        ).to(device)
        mel = heard.input_features.to(task.weights.dtype)
        if not is_whisper:
            prompts = [
                [*BEFORE_AUDIO, *[model.config.audio_token_id] * tokens_for(len(c)), *AFTER_AUDIO] for c in clips
            ]
            ids = torch.tensor([[0] * (max(map(len, prompts)) - len(each)) + each for each in prompts], device=device)
            audio = {"input_features": mel, "input_features_mask": heard.attention_mask}
            sequences += continue_prompts(model, ids, (ids != 0).long(), **{"max_new_tokens": 256} | audio | options)
        elif task.trained:
            sequences += list(model.generate(mel, language=task.language, **options).cpu())
        else:  # Whisper's own `generate` wants a trained model's special tokens
            sequences += list(GenerationMixin.generate(model, mel, **options)[:, 1:].cpu())
    return sequences
