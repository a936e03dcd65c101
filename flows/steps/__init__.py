"""One function per command. None needs Prefect, and only `browse` starts a server."""
