"""A scratch OscWeb inside this process."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import django

SERVICE_VARIABLES = ("DATABASE_URL", "REDIS_URL", "OSCWEB_URL")


def forget_services() -> None:
    """A benchmark must never touch the database or the broker of a real installation."""
    for name in SERVICE_VARIABLES:
        os.environ.pop(name, None)


@contextmanager
def scratch_project() -> Iterator[tuple[Any, Any]]:
    """A project and its owner. Processes started meanwhile share the installation."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(OSCWEB_DATA_DIR=folder, DJANGO_SETTINGS_MODULE="oscweb.settings")
        django.setup()

        from oscweb.accounts.models import Project, User
        from oscweb.installation import migrate

        migrate()
        owner = User.objects.create_superuser("benchmark")
        yield Project(name="Benchmark").save_with_owner(owner), owner
