"""The scorecard in the terminal, and the HTML report."""
