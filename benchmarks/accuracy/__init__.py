"""The accuracy benchmark: the presets' scores, and the experiments of the papers' tables."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # TensorFlow logs its start-up as errors
