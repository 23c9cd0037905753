import os

# These tests load drivers and install a service, so they run only under testbed/machines/linux.
collect_ignore = [] if os.environ.get("FUSENODE_IN_GUEST") else ["linux"]
