"""The sample record, and how folders of images and labels become it."""
