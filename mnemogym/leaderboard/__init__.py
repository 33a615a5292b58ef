"""Every agent on every paradigm, ranked by skill, likeness to people and prediction."""

# It rises whenever a score would change: with the protocol, the findings, a measure or a built-in
# agent. Release 0.1.0 stored none, and is version 1.
VERSION = 2
