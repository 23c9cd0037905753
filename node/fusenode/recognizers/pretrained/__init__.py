"""Fetches pretrained weights, and writes them as ONNX graphs without PyTorch."""
