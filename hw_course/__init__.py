"""Everything that a person runs: the commands, the benchmark and the checker."""
