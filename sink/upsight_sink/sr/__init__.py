"""Super-resolution: frames in, frames out."""
