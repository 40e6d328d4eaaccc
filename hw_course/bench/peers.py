"""The same work in transformers, eager and compiled: the peer that our times are compared with."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

import torch
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE
from hw_asr.glm_asr import AFTER_AUDIO, BEFORE_AUDIO, tokens_for
from hw_asr.recognizer import Transcript
from hw_course.bench.row import Row
from hw_course.harness.in_child import stage, tick
from hw_course.harness.model_workload import ModelWorkload, SpeechWorkload, TextWorkload
from hw_course.harness.serving_workload import ServingWorkload
from hw_course.harness.timing import Clock, time_runs
from hw_kernels.errors import UnavailableError
from hw_llm_decode.loading import choose_device
from hw_llm_decode.weights import Weights

Generate = Callable[..., list[Tensor]]  # generate's options -> each sequence's new tokens


def measure_transformers(workload: ModelWorkload, repeats: int) -> list[Row]:
    """This runs in a child. With a static cache, `generate` compiles its decode step, but only on a GPU."""
    modes: dict[str, dict[str, str]] = {"eager": {}}
    if workload.on_gpu:
        modes["compiled"] = {"cache_implementation": "static"}
    choose_device(str(workload.weights.device))
    model, rows = their_model(workload.weights), []
    for mode, options in modes.items():
        rows.append(row := Row.empty(workload, f"transformers {mode}"))
        row.mode, row.status = mode, "PEER"
        if len(modes) == 1:
            row.notes.append("transformers compiles only on a GPU, so it has no compiled row here.")
        stage(f"{row.model} on {row.kernels}")
        with torch.no_grad():
            measure_mode(workload, model, partial(generator(workload, model), do_sample=False, **options), repeats, row)
    return rows


def measure_mode(workload: ModelWorkload, model: Any, generate: Generate, repeats: int, row: Row) -> None:
    device, transcribing = workload.weights.device, workload.task == "asr" and workload.trained
    whole = generate if transcribing else partial(generate, max_new_tokens=workload.new_tokens)
    if not transcribing:
        model.generation_config.eos_token_id = None  # like our model, it then decodes a fixed number of tokens
    if workload.on_gpu:
        whole()  # compiles
        whole()  # records the CUDA graphs
    total, output = time_runs(whole, device, repeats)
    row.new_tokens = sum(map(len, output))
    if not transcribing and workload.new_tokens > 1:
        row.first_token_ms = time_runs(partial(generate, max_new_tokens=1), device, repeats)[0].ms
        row.step_ms = (total.ms - row.first_token_ms) / (workload.new_tokens - 1)
    row.enter_total(total, workload)

    if isinstance(workload, SpeechWorkload) and transcribing:
        tokenizer = workload.weights.checkpoint.tokenizer
        transcripts = [
            Transcript(tokenizer.decode(ids, skip_special_tokens=True), ids.tolist(), their_language(model, clip))
            for ids, clip in zip(output, workload.audio, strict=True)
        ]
        workload.score(model, transcripts, row)
    elif isinstance(workload, TextWorkload) and workload.trained:
        row.perplexity = workload.perplexity(lambda ids: model(torch.tensor([ids], device=device)).logits[0])


def serve_with_transformers(workload: ServingWorkload, most_ms: float) -> float | None:
    """The time that transformers' continuous batching takes, or None if it takes over `most_ms`. This runs in a child.

    `generate_batch` has one limit for all answers, so the requests go straight to the manager that it would start.
    """
    from transformers import ContinuousBatchingConfig, GenerationConfig

    choose_device(str(workload.weights.device))
    settings = GenerationConfig(do_sample=False, eos_token_id=-1, max_new_tokens=workload.new_tokens)
    batching = ContinuousBatchingConfig(max_requests_per_batch=workload.batch)
    if not workload.on_gpu:  # by default, the cache would take most of the memory
        batching.max_memory_percent = 0.05
    model = their_model(workload.weights)
    with model.continuous_batching_context_manager(settings, continuous_batching_config=batching) as manager:

        def answer(prompts: Sequence[list[int]], lengths: Sequence[int], most_ms: float) -> float | None:
            clock = Clock()
            left = {manager.add_request(ids, max_new_tokens=n) for ids, n in zip(prompts, lengths, strict=True)}
            while left and clock.ms_so_far() < most_ms:
                result = manager.get_result(timeout=0.1)
                if (result and result.error) or not manager.is_running():
                    raise UnavailableError(
                        f"This version of transformers cannot serve this model: {result and result.error}"
                    )
                if result and result.is_finished():
                    left.remove(result.request_id)
                tick()
            for request in left:
                manager.cancel_request(request)
            return None if left else clock.ms_so_far()

        answer([prompt[::-1] for prompt in workload.prompts[:2]], [4] * len(workload.prompts[:2]), inf)  # a warm-up
        return answer(workload.prompts, workload.lengths, most_ms)


def their_language(model: Any, clip: Tensor) -> str | None:
    """The language that a multilingual Whisper uses for a clip. `generate` does not return it."""
    from transformers import WhisperFeatureExtractor

    settings = model.generation_config
    tokens = {number: token for token, number in getattr(settings, "lang_to_id", {}).items()}
    if not tokens:
        return None
    extractor = WhisperFeatureExtractor(model.config.num_mel_bins)
    mel = extractor(clip.numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    token = getattr(settings, "language", None) or tokens[int(model.detect_language(mel.to(model.device, model.dtype)))]
    return token.strip("<|>")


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


def generator(workload: ModelWorkload, model: Any) -> Generate:
    if isinstance(workload, SpeechWorkload):
        return partial(transcribe, workload, model)
    assert isinstance(workload, TextWorkload)
    return partial(continue_prompts, model, torch.tensor(workload.prompts, device=workload.weights.device))


def continue_prompts(model: Any, ids: Tensor, attention_mask: Tensor | None = None, **options: Any) -> list[Tensor]:
    mask = torch.ones_like(ids) if attention_mask is None else attention_mask
    return list(model.generate(input_ids=ids, attention_mask=mask, pad_token_id=0, **options)[:, ids.shape[1] :].cpu())


def transcribe(workload: SpeechWorkload, model: Any, **options: Any) -> list[Tensor]:
    """The log-mel is made on the device, and timed, as ours is. Only a clip's first 30 s are heard."""
    from transformers import GenerationMixin, WhisperFeatureExtractor

    device, is_whisper = workload.weights.device, model.config.model_type == "whisper"
    extractor = WhisperFeatureExtractor((model.config if is_whisper else model.config.audio_config).num_mel_bins)
    sequences = []
    for start in range(0, len(workload.audio), workload.batch):
        clips = [clip[: extractor.n_samples].numpy() for clip in workload.audio[start : start + workload.batch]]
        heard = extractor(
            clips, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True, device=str(device)
        ).to(device)
        mel = heard.input_features.to(workload.weights.dtype)
        if not is_whisper:
            prompts = [
                [*BEFORE_AUDIO, *[model.config.audio_token_id] * tokens_for(len(c)), *AFTER_AUDIO] for c in clips
            ]
            ids = torch.tensor([[0] * (max(map(len, prompts)) - len(each)) + each for each in prompts], device=device)
            audio = {"input_features": mel, "input_features_mask": heard.attention_mask}
            sequences += continue_prompts(model, ids, (ids != 0).long(), **{"max_new_tokens": 256} | audio | options)
        elif workload.trained:
            sequences += list(model.generate(mel, language=workload.language, **options).cpu())
        else:  # Whisper's own `generate` wants a trained model's special tokens
            sequences += list(GenerationMixin.generate(model, mel, **options)[:, 1:].cpu())
    return sequences
