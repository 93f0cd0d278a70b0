"""Aligning a reference, and transferring its detail."""
