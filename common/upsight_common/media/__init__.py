"""Frames and packets, the codecs between them, and video files and streams."""
