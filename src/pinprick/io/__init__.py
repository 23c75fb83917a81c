"""Reading and writing rasters, video, FITS and result files."""
