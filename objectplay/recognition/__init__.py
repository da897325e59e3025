"""Telling which of the filmed objects an image shows. Nothing here needs torch."""

import os

# By default, ONNX Runtime reports its use to its makers. It reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
