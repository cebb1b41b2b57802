from django.db import models

from oscweb.accounts.models import ProjectOwned


class ChannelMap(ProjectOwned):
    """The corrections last made to the channels of files of one layout, which later files of it get too."""

    # The engine's digest of the channels as they are read, before any correction.
    layout = models.CharField(max_length=64)
    # Those of the engine's ReadOptions that correct channels.
    options = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "layout"], name="one_map_per_layout")]
