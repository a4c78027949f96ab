"""One reader per file format, and the `binary`, `text` and `polygons` helpers that they share.

A reader raises `ValueError` with the cause only; `io.read` adds the file's name. `text` imports
pyarrow, which is slow to load, so formats with a binary encoding import it only for text files.
"""
