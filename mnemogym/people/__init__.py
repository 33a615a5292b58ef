"""People's trials as runs: imported from a table, or recorded in a browser."""

# Here, and not beside the datasets, so that a misspelt name is refused before pandas is loaded.
DATASET_NAMES = (
    *("beukers2024", "beukers2024-all", "flesch2018-1a", "flesch2018-1b", "zhou2023"),
    *("collins2012", "collins2014", "eisenberg2019", "kool2016"),
)
