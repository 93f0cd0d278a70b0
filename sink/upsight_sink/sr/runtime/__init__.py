"""What every method runs on: the compiler, its vector type, threads and devices."""
