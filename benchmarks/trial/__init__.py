"""What the benchmarks and tests of the run machinery share."""
