"""The command line. Each command is a thin call to a function of the `camoflow` package."""
