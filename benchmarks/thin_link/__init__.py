"""Video over thin, long and lossy links, in network namespaces."""
