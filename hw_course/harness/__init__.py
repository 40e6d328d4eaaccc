"""What the commands share: a child process, a workload, a timer, a report, and a reader of files."""
