"""The demo, and the local GitHub stand-in that it shares with the tests and benchmarks."""
