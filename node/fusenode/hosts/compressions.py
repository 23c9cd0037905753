"""The names of a link's compressions. They are not in coding.py, because that loads OpenCV."""

CODINGS = ("jpeg", "lossless")
RAW = "none"


def coded_topic(image_topic: str, coding: str) -> str:
    return f"node/{coding}/{image_topic}"
