"""Bringing an installation up to date, and the ways into it from its own machine."""

from axes.utils import reset as reset_lockout
from django.conf import settings
from django.core.management import call_command
from filelock import FileLock

from engine.errors import InputError
from oscweb.accounts.administration import first_administrator, password_link
from oscweb.accounts.models import Token, User


def setup_lock() -> FileLock:
    return FileLock(settings.DATA_DIR / "setup.lock", is_singleton=True)


def migrate() -> None:
    with setup_lock():
        call_command("migrate", verbosity=0, skip_checks=True)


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
    print((settings.PUBLIC_URL or "http://127.0.0.1:8000") + password_link(user))
