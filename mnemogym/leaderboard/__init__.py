"""Every agent on every paradigm."""
