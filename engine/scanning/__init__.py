"""An archive or a live stream as one stream in clock time, through the same finder as one recording."""
