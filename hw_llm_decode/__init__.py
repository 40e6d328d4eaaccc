"""One decoder for Llama, Granite MoE and DeepSeek, written against the table of ops."""
