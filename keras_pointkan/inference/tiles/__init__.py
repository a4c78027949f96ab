"""Running a scene model on files of any size: chunks with a halo, and directories of tiles."""
