"""One module per format of box labels."""
