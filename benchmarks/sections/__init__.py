"""The full benchmark. A section's docstring is its title and its method, and `measure` makes its tables."""

SECTIONS = "quality", "cameras", "interfaces", "files", "methods", "network", "transport", "startup"
