"""Credit-based links between a sink and the nodes and subscribers that dial it."""
