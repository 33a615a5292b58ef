"""The page on which people take an experiment, and its server. It needs the extra `web`."""
