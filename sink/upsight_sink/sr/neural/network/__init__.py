"""The 8-bit networks: their inputs, their weight files, and what runs them."""
