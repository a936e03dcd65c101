"""`odr`, the network of Object Discovery by Request."""
