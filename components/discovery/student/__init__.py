"""`student`: a small, quick detector that learns from another detector's boxes."""
