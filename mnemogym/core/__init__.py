"""Simulation in memory: an agent and some sessions go in, and their trials come out."""
