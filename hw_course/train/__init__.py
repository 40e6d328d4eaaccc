"""`hw train`: fine-tune the decoder on a text file, with the backward ops of a plan."""
