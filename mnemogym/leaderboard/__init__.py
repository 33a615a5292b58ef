"""Every agent on every experiment, ranked by skill, findings, distance to people and forecast."""

# It rises whenever a score would change: with the protocol, the findings, a measure or a built-in
# agent. Release 0.1.0 stored none, and is version 1.
VERSION = 3
