"""Pairs a visible and a thermal input, as `fusenode fuse` does."""

from fusenode.capture.files.inputs import FileInput
from fusenode.capture.files.pairs import read_inputs


def read_pairs(visible, ir):
    return read_inputs([FileInput(visible, "camera"), FileInput(ir, "thermal")])
