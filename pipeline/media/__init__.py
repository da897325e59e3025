"""Video files: inspecting, decoding, cropping and writing them."""
