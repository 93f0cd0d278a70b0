"""The ways out of the sink: subscribers, the plain port and HTTP."""
