"""The episodic store, familiarity and colour averages that agents and wrappers share."""
