"""What a project stores. Every path is relative to FILES_DIR, so that a backup restores anywhere."""

from oscweb.library.models.channel_maps import ChannelMap
from oscweb.library.models.datasets import Dataset, SampleSet
from oscweb.library.models.grids import Grid
from oscweb.library.models.labels import Label, LabelChange
from oscweb.library.models.recordings import Event, Recording, Upload

__all__ = ["ChannelMap", "Dataset", "Event", "Grid", "Label", "LabelChange", "Recording", "SampleSet", "Upload"]
