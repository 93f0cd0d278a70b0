"""Image files, read as a viewer shows them and written with what must survive an enhancement."""
