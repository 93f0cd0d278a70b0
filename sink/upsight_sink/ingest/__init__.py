"""The way in: ports, keys, and the nodes' streams."""
