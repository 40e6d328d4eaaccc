"""On a GPU, at published widths and a few layers deep: our error in bf16 beside transformers' own."""

import pytest
import torch

from families import load, our_run, random_model, relative_error, sample_input, save, their_logits
from hw_llm_decode.published import GLM_ASR, PUBLISHED

THREE = {"num_hidden_layers": 3}
SHALLOW = {
    "smollm2": THREE,
    "granite": THREE,
    "deepseek-v2-lite": THREE,
    "moonlight": THREE,
    # All 256 experts would take 45 GB a layer in fp32.
    "deepseek-v3": {"num_hidden_layers": 2, "first_k_dense_replace": 1, "n_routed_experts": 32, "vocab_size": 16000},
    "whisper-large-v3": {"encoder_layers": 3, "decoder_layers": 3, "begin_suppress_tokens": None},
    "glm-asr-nano": {part: GLM_ASR[part] | THREE for part in ("audio_config", "text_config")},
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", SHALLOW)
def test_tuned_is_within_twice_transformers_error(name, tmp_path, record_property):
    config = PUBLISHED[name].config | SHALLOW[name]
    theirs, given = random_model(config, "cuda"), sample_input(config["model_type"], 200)
    forced = torch.randint(3, 10000, (1, 48), generator=torch.Generator().manual_seed(0))
    exact = their_logits(theirs, given, forced[0].tolist(), seconds=30)

    # Loading afresh, unlike a cast, keeps in fp32 what transformers means to keep, such as RoPE's frequencies.
    folder = save(theirs.bfloat16(), tmp_path, seconds=30)
    theirs = type(theirs).from_pretrained(folder, dtype=torch.bfloat16).cuda().requires_grad_(False)
    their_error = relative_error(their_logits(theirs, given, forced[0].tolist(), seconds=30), exact).median().item()
    record_property("transformers", their_error)

    model = load(folder, "tuned", device="cuda", dtype="bf16")
    for batch in (1, 3):
        _, logits = our_run(model, [given] * batch, 48, forced.expand(batch, -1))
        error = relative_error(logits[-1], exact).median().item()
        record_property(f"tuned, batch {batch}", error)
        assert error <= 2 * their_error
        assert torch.equal(logits, our_run(model, [given] * batch, 48, forced.expand(batch, -1))[1])
