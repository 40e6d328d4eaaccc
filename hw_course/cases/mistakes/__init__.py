"""The likely mistakes of the ops, by topic. Each op's entry in the table lists the finders that apply to it."""
