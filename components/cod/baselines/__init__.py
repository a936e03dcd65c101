"""The four published networks that CamDiff tests."""
