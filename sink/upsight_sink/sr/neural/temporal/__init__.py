"""Denoising along the motion, from earlier frames."""
