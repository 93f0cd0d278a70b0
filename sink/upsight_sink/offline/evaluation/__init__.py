"""Measuring the methods: degrade true images, restore them, and compare."""
