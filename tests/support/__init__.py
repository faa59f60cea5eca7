"""Data, slides and servers that the tests and the benchmarks make for themselves."""
