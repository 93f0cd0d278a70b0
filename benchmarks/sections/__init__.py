"""The full benchmark. A section's docstring is its title and its method, and `measure` makes its tables."""

SECTIONS = (
    "enhancer",
    "network",
    "scaling",
    "files",
    "streams",
    "recovery",
    "sink",
    "transport",
    "startup",
)
