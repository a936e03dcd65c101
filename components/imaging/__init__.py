"""Pixels, masks and boxes: decoding them, pasting them together and drawing them."""
