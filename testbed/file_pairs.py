"""Pairs a visible and a thermal input, as `fusenode fuse` does."""

from fusenode.capture.files.pairs import FileInput, read_inputs


def read_pairs(visible, ir):
    return read_inputs([FileInput(visible, "camera"), FileInput(ir, "thermal")])
