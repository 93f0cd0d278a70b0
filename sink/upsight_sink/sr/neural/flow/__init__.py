"""Optical flow between two images, coarse to fine."""
