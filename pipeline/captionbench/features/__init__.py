"""The HDF5 cache of features: its format, its writer, its reader and what fills it."""
