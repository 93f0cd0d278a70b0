"""Real processes, sockets and network namespaces, for the tests and the benchmarks alike."""
