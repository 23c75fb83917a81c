"""The largest input that is accepted. Anything past a limit is refused before it is decoded."""

MAX_IMAGE_SAMPLES = 1_000_000_000  # pixels times bands, of an image that is decoded whole
MAX_SCENE_PIXELS = 200_000_000_000  # of a raster that is read in windows
MAX_FRAME_PIXELS = 100_000_000  # of one frame of a sequence
MAX_TEXT_BYTES = 1_000_000_000  # of a label, split, truth or card file
