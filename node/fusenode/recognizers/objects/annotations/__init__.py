"""Reads boxes that other tools have labelled, in the formats of YOLO, COCO and Pascal VOC.

Each format has a module with a function `read`. `search` finds the format and selects a split.
"""
