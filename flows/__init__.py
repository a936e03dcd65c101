"""The command line, the steps behind it, and the Prefect flows that chain them."""
