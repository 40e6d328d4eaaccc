"""Speech recognition: Whisper and GLM-ASR, written against the table of ops."""
