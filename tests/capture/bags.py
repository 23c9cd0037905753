"""ROS 2 bags, as rosbags writes them."""

from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fusewire.ros import types


def write_bag(path, entries, storage="MCAP", compression=None):
    """`entries` are (topic, typename, CDR bytes, log time)."""
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        links = {}
        for topic, typename, data, log_ns in sorted(entries, key=lambda entry: entry[3]):
            if topic not in links:
                store = get_typestore(Stores.EMPTY)
                store.register(get_types_from_msg(types.schema(typename), typename))
                links[topic] = writer.add_connection(topic, typename, typestore=store)
            writer.write(links[topic], log_ns, data)
    return path
