"""Links between the nodes of several hosts, and the compression of pictures for them."""
