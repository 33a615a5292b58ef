"""One file a paper: the runs that reproduce it, and the findings that compare those runs."""
