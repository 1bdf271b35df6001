"""Where observations come from: saved logs, the journal, NVML and the host."""
