"""Finds people, vehicles and other everyday objects with a pretrained neural detector.

    model.py       `DetectorModel`: the ONNX file, its layout and its labels
    layouts.py     How each family of detectors takes a picture and returns boxes
    network.py     From one picture to the detector's raw boxes
    moment.py      The pictures of one instant, which all show the same view
    evidence.py    From the raw boxes of several pictures to sightings with a probability
    finder.py      `Detector`: a look at one region, or a full search of a still
    attention.py   Where something has changed or is warm
    planning.py    From requests for attention to the next look
    follower.py    Where a box has moved to, between looks
    track.py       What is known about one object in a video
    gaps.py        Where a hidden track was, in hindsight
    watcher.py     `Watcher`: from video to tracks, within a budget

Terms:

    look           One region, enlarged or shrunk, on which the detector runs in some pictures
    sighting       One object in one look, with a probability from each picture
    zoom           The detector's pixels for each pixel of the view
    family         Labels that detectors confuse, and that therefore count as one object
"""
