"""The commands that start a flow, now or on a schedule."""
