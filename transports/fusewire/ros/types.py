"""The ROS message types that are read or written here, as ROS 2 defines them."""

from fusewire.errors import WireError

TIME = "builtin_interfaces/msg/Time"
HEADER = "std_msgs/msg/Header"
STRING = "std_msgs/msg/String"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
REGION = "sensor_msgs/msg/RegionOfInterest"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
RAW_AUDIO = "foxglove_msgs/msg/RawAudio"
AUDIO_DATA = "audio_common_msgs/msg/AudioData"
AUDIO_DATA_STAMPED = "audio_common_msgs/msg/AudioDataStamped"
AUDIO_INFO = "audio_common_msgs/msg/AudioInfo"
DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
DIAGNOSTIC_STATUS = "diagnostic_msgs/msg/DiagnosticStatus"
KEY_VALUE = "diagnostic_msgs/msg/KeyValue"
CLOCK = "rosgraph_msgs/msg/Clock"
POSE = "geometry_msgs/msg/PoseStamped"
DETECTIONS = "vision_msgs/msg/Detection2DArray"

# Each type's fields in order, by name.
FIELDS: dict[str, dict[str, str]] = {
    TIME: {"sec": "int32", "nanosec": "uint32"},
    HEADER: {"stamp": TIME, "frame_id": "string"},
    STRING: {"data": "string"},
    IMAGE: {
        "header": HEADER,
        "height": "uint32",
        "width": "uint32",
        "encoding": "string",
        "is_bigendian": "uint8",
        "step": "uint32",
        "data": "uint8[]",
    },
    COMPRESSED_IMAGE: {"header": HEADER, "format": "string", "data": "uint8[]"},
    CAMERA_INFO: {
        "header": HEADER,
        "height": "uint32",
        "width": "uint32",
        "distortion_model": "string",
        "d": "float64[]",
        "k": "float64[9]",
        "r": "float64[9]",
        "p": "float64[12]",
        "binning_x": "uint32",
        "binning_y": "uint32",
        "roi": REGION,
    },
    REGION: {
        "x_offset": "uint32",
        "y_offset": "uint32",
        "height": "uint32",
        "width": "uint32",
        "do_rectify": "bool",
    },
    COMPRESSED_VIDEO: {
        "timestamp": TIME,
        "frame_id": "string",
        "data": "uint8[]",
        "format": "string",
    },
    RAW_AUDIO: {
        "timestamp": TIME,
        "data": "uint8[]",
        "format": "string",
        "sample_rate": "uint32",
        "number_of_channels": "uint32",
    },
    AUDIO_DATA: {"data": "uint8[]"},
    AUDIO_DATA_STAMPED: {"header": HEADER, "audio": AUDIO_DATA},
    AUDIO_INFO: {
        "channels": "uint8",
        "sample_rate": "uint32",
        "sample_format": "string",
        "bitrate": "uint32",
        "coding_format": "string",
    },
    DIAGNOSTICS: {"header": HEADER, "status": f"{DIAGNOSTIC_STATUS}[]"},
    DIAGNOSTIC_STATUS: {
        "level": "byte",
        "name": "string",
        "message": "string",
        "hardware_id": "string",
        "values": f"{KEY_VALUE}[]",
    },
    KEY_VALUE: {"key": "string", "value": "string"},
    CLOCK: {"clock": TIME},
    DETECTIONS: {"header": HEADER, "detections": "vision_msgs/msg/Detection2D[]"},
    "vision_msgs/msg/Detection2D": {
        "header": HEADER,
        "results": "vision_msgs/msg/ObjectHypothesisWithPose[]",
        "bbox": "vision_msgs/msg/BoundingBox2D",
        "id": "string",
    },
    "vision_msgs/msg/ObjectHypothesisWithPose": {
        "hypothesis": "vision_msgs/msg/ObjectHypothesis",
        "pose": "geometry_msgs/msg/PoseWithCovariance",
    },
    "vision_msgs/msg/ObjectHypothesis": {"class_id": "string", "score": "float64"},
    "vision_msgs/msg/BoundingBox2D": {
        "center": "vision_msgs/msg/Pose2D",
        "size_x": "float64",
        "size_y": "float64",
    },
    "vision_msgs/msg/Pose2D": {"position": "vision_msgs/msg/Point2D", "theta": "float64"},
    "vision_msgs/msg/Point2D": dict.fromkeys("xy", "float64"),
    POSE: {"header": HEADER, "pose": "geometry_msgs/msg/Pose"},
    "geometry_msgs/msg/PoseWithCovariance": {
        "pose": "geometry_msgs/msg/Pose",
        "covariance": "float64[36]",
    },
    "geometry_msgs/msg/Pose": {
        "position": "geometry_msgs/msg/Point",
        "orientation": "geometry_msgs/msg/Quaternion",
    },
    "geometry_msgs/msg/Point": dict.fromkeys("xyz", "float64"),
    "geometry_msgs/msg/Quaternion": dict.fromkeys("xyzw", "float64"),
}


def fields_of(typename: str) -> dict[str, str]:
    """Returns the type of each field. Raises WireError for an unsupported message type."""
    if typename not in FIELDS:
        raise WireError(f"{typename} is not a message type that fusewire reads or writes")
    return FIELDS[typename]


def schema(typename: str) -> str:
    """The type's `ros2msg` definition, followed by those of the types that it uses."""
    used, sections = [typename], []
    for name in used:  # the loop appends the types that it finds
        lines = [] if name == typename else ["=" * 80, f"MSG: {name}"]
        for field, kind in fields_of(name).items():
            lines.append(f"{kind} {field}")
            if (element := kind.partition("[")[0]) in FIELDS and element not in used:
                used.append(element)
        sections.append("\n".join(lines).replace("/msg/", "/") + "\n")
    return "".join(sections)
