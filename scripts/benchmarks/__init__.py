"""Speed and memory benchmarks. Their figures are in docs/reference/performance.md."""
