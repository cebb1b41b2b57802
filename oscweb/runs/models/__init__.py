from oscweb.runs.models.registry import TrainedModel
from oscweb.runs.models.run import ACTIVE, LEASE, QUEUES, Input, Run, State, Sweep, Tag
from oscweb.runs.models.tracking import Comment, Metric, Score, Worker

__all__ = [
    "ACTIVE",
    "LEASE",
    "QUEUES",
    "Comment",
    "Input",
    "Metric",
    "Run",
    "Score",
    "State",
    "Sweep",
    "Tag",
    "TrainedModel",
    "Worker",
]
