"""How a folder of images and labels becomes a dataset."""
