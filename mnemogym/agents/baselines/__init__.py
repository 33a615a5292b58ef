"""Rivals of the four model families."""
