"""Gymnasium wrappers, for use with any agent."""
