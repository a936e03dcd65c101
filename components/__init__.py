"""The science, as a plain library: nothing here needs a server, a tracker or a workspace."""
