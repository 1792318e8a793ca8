"""The passes that turn loops over blocks and threads into kernels, and into the host's calls of them."""
