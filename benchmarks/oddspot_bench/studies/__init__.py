"""The benchmarks behind the figures in `docs/benchmarks.md`: `python -m oddspot_bench.studies`."""
