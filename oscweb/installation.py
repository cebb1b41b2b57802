"""Bringing an installation up to date, and the ways into it from its own machine."""

from axes.utils import reset as reset_lockout
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from filelock import FileLock

from engine.errors import InputError
from oscweb.accounts.administration import first_administrator, password_link
from oscweb.accounts.models import Token, User
from oscweb.runs.sweeping import pair_with_database

# Where the server last listened, for commands that print a link to it.
ADDRESS = "address"
# A marker among the stored files, so that a demo that was deleted stays deleted.
STARTED = "started"


def setup_lock() -> FileLock:
    return FileLock(settings.DATA_DIR / "setup.lock", is_singleton=True)


def has_users() -> bool:
    return User._meta.db_table in connection.introspection.table_names() and User.objects.exists()


def note_address(address: str) -> None:
    (settings.DATA_DIR / ADDRESS).write_text(address)


def migrate() -> None:
    with setup_lock():
        is_new = not has_users()
        call_command("migrate", verbosity=0, skip_checks=True)
        pair_with_database(is_new)


def print_token() -> None:
    with setup_lock():
        migrate()
        print(Token.objects.create(user=first_administrator(), name="oscweb token").secret)


def print_link(username: str) -> None:
    migrate()
    user = User.objects.filter(username=username).first()
    if user is None:
        raise InputError(f"no user is called {username!r}")
    reset_lockout(username=username)
    noted = settings.DATA_DIR / ADDRESS
    address = settings.PUBLIC_URL or (noted.read_text() if noted.exists() else "http://127.0.0.1:8000")
    print(address + password_link(user))
