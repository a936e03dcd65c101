"""Where work runs: as Prefect tasks, in processes, on Dask, or under DDP."""
