import gc

# Importing and tracing create millions of long-lived objects, which the collector would rescan.
gc.set_threshold(200_000, 20, 100)
