"""Plumbing that knows nothing of images: files, hashes, threads and resumable work."""
