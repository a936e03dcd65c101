"""How well `discover` does on real sites."""
