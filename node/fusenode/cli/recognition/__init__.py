"""The commands that train and run models: `train`, `recognize` and `evaluate`."""
