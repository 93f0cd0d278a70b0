"""From admitted packets to restored frames: pairing, scheduling, decoding and restoring."""
