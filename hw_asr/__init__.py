"""Speech recognition: Whisper and GLM-ASR, built from the ops in `scratch_reference`."""
