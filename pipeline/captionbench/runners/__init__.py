"""Ways to walk a plan: in this process, on Dask, or as a DVC stage."""
