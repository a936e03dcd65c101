"""The sample record, and what is done with sets of samples: splitting, reviewing, finding leaks and exporting."""
