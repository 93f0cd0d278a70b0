"""Enhancing files: images, folders and videos. Nothing is dropped here."""
