"""Random checkpoints that transformers saves under the published names, and both sides' logits on them."""

import json

import torch
import transformers

from hw_asr.glm_asr import AFTER_AUDIO, BEFORE_AUDIO, tokens_for
from hw_asr.transcribe import FAMILIES as SPEECH
from hw_asr.transcribe import load_recognizer
from hw_llm_decode.generate import load_language_model
from hw_llm_decode.published import GRANITE, SMOLLM2, V2_LITE, V3

# No width is a power of two.
DECODER = {
    "vocab_size": 211, "hidden_size": 36, "intermediate_size": 44, "num_hidden_layers": 2, "num_attention_heads": 6,
    "num_key_value_heads": 2, "head_dim": 12, "eos_token_id": 2, "bos_token_id": 1,
}  # fmt: skip
DEEPSEEK = {key: value for key, value in DECODER.items() if key != "head_dim"} | {
    "num_attention_heads": 3, "num_key_value_heads": 3, "kv_lora_rank": 20, "qk_nope_head_dim": 10,
    "qk_rope_head_dim": 12, "v_head_dim": 14, "moe_intermediate_size": 20, "n_routed_experts": 6,
    "num_experts_per_tok": 2, "first_k_dense_replace": 1,
}  # fmt: skip
GROUPED = {"q_lora_rank": 22, "n_routed_experts": 9, "n_group": 3, "topk_group": 2}
LLAMA3 = {
    "rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}  # fmt: skip
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 64}
SMALL = {
    "llama": SMOLLM2 | DECODER,
    "llama3": SMOLLM2 | DECODER | {"rope_parameters": LLAMA3, "tie_word_embeddings": False},
    "llama-yarn": SMOLLM2 | DECODER | {"rope_parameters": YARN, "max_position_embeddings": 256},
    "granite": GRANITE | DECODER | {"num_local_experts": 5, "num_experts_per_tok": 2, "attention_multiplier": 0.2},
    "deepseek-v2-lite": V2_LITE | DEEPSEEK,
    "deepseek-v2": V2_LITE | DEEPSEEK | GROUPED | {"topk_method": "group_limited_greedy", "routed_scaling_factor": 3.0},
    "deepseek-v3": V3 | DEEPSEEK | GROUPED,
    "whisper": {
        "model_type": "whisper", "vocab_size": 211, "num_mel_bins": 20, "d_model": 36, "encoder_layers": 2,
        "encoder_attention_heads": 3, "encoder_ffn_dim": 44, "decoder_layers": 2, "decoder_attention_heads": 3,
        "decoder_ffn_dim": 44, "max_source_positions": 100, "max_target_positions": 40, "decoder_start_token_id": 1,
        "eos_token_id": 2, "bos_token_id": 2, "pad_token_id": 2, "begin_suppress_tokens": None,
    },
    "glm-asr": {
        "model_type": "glmasr",
        "audio_config": {
            "num_mel_bins": 20, "hidden_size": 36, "intermediate_size": 144, "num_hidden_layers": 2,
            "num_attention_heads": 3,
        },
        "text_config": DECODER | {"model_type": "llama", "vocab_size": 59264},
    },
}  # fmt: skip
AUTO = {"whisper": transformers.AutoModelForSpeechSeq2Seq, "glmasr": transformers.AutoModelForSeq2SeqLM}


def random_model(config, device="cpu"):
    """Every parameter matters, gains and biases too, and each is a value that bf16 holds exactly."""
    torch.manual_seed(0)
    auto = AUTO.get(config["model_type"], transformers.AutoModelForCausalLM)
    with torch.device(device):
        model = auto.from_config(transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))).eval()
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.normal_(name.endswith("norm.weight"), 0.2)
        else:
            tensor.normal_(0, (tensor[0].numel() if "conv" in name else tensor.shape[-1]) ** -0.5)
        tensor.copy_(tensor.bfloat16())
    return model.requires_grad_(False)


def save(model, folder, seconds, **options):
    """With a tokenizer in which the word "t17" is token 17. A speech model's window is `seconds` long."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    model.save_pretrained(folder, **options)
    (folder / "preprocessor_config.json").write_text(json.dumps({"chunk_length": seconds}))
    words = Tokenizer(models.WordLevel({f"t{n}": n for n in range(model.config.get_text_config().vocab_size)}, "t0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return folder


def load(folder, kernels, **options):
    speech = json.loads((folder / "config.json").read_text())["model_type"] in SPEECH
    return (load_recognizer if speech else load_language_model)(str(folder), kernels, **{"device": "cpu"} | options)


def sample_input(family, size, seed=0):
    """A prompt of `size` tokens, or `size` twentieths of a second of noise."""
    generator = torch.Generator().manual_seed(seed)
    if family in SPEECH:
        return 0.2 * torch.randn(800 * size, generator=generator)
    return torch.randint(3, 200, (size,), generator=generator).tolist()


def our_run(model, inputs, steps, forced=None):
    """Tokens [batch, steps] and their logits. With `forced` tokens, those are read in place of the chosen ones."""
    tokens, logits = [], []
    with model.begin([*model.pieces(inputs)] if hasattr(model, "pieces") else inputs) as session:
        for step in range(steps):
            if step:
                session.step(None if forced is None else forced[:, step - 1])
            tokens.append(session.tokens[:, 0].clone())
            logits.append(session.logits.clone())
    return torch.stack(tokens, dim=1), torch.stack(logits, dim=1)


def their_logits(model, given, tokens, seconds, whisper_prompt=None):
    """transformers' logits [len(tokens), vocabulary] before each of `tokens`, from one pass with no cache."""
    config, device = model.config, model.device
    if config.model_type not in SPEECH:
        return model(torch.tensor([given + tokens[:-1]], device=device)).logits[0, -len(tokens) :]

    extractor = transformers.WhisperFeatureExtractor(
        getattr(config, "audio_config", config).num_mel_bins, chunk_length=seconds
    )
    windows = [window.numpy() for window in given.split(extractor.n_samples)]
    heard = extractor(windows, sampling_rate=16000, return_tensors="pt", return_attention_mask=True).to(device)
    mel = heard.input_features.to(model.dtype)
    if config.model_type == "whisper":
        ids = torch.tensor([(whisper_prompt or [config.decoder_start_token_id]) + tokens[:-1]], device=device)
        return model(mel, decoder_input_ids=ids).logits[0, -len(tokens) :]
    audio = [config.audio_token_id] * sum(tokens_for(len(window)) for window in windows)
    ids = torch.tensor([[*BEFORE_AUDIO, *audio, *AFTER_AUDIO, *tokens[:-1]]], device=device)
    return model(input_ids=ids, input_features=mel, input_features_mask=heard.attention_mask).logits[0, -len(tokens) :]


def relative_error(actual, wanted):
    """For each token."""
    return (actual.float() - wanted.float()).norm(dim=-1) / wanted.float().norm(dim=-1)
