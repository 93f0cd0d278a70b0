"""The sink's HTTP side: the console, MJPEG and snapshots, metrics and health."""
