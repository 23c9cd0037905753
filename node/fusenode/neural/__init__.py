"""What every method needs to run a pretrained network: ONNX Runtime, and input features."""
