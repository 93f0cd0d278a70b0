"""A camera's own full-size frame as the reference for the frames that follow it."""
