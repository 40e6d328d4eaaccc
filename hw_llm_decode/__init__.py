"""One decoder for Llama, Granite MoE and DeepSeek, built from the ops in `scratch_reference`."""
