"""A site: a sink, its own cameras and its recorder, from one file."""
