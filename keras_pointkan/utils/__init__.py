"""Errors, file system and concurrency helpers. Nothing here is specific to point clouds."""
