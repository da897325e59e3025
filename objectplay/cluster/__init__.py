"""Running the job for each video on a Dask cluster."""
