"""From a count to a total that can be trusted: a checked sample, a margin, and a page."""
