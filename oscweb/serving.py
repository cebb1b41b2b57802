"""`oscweb web` and `oscweb up`: the web server, alone or with its workers."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.server import create_server

from engine.errors import InputError
from oscweb.accounts.administration import first_administrator, password_link
from oscweb.demo.project import start_demo
from oscweb.installation import STARTED, migrate, note_address, setup_lock
from oscweb.runs import storage
from oscweb.supervisor import supervised_workers

THREADS = 16
LOOPBACK = ("127.0.0.1", "localhost")
EVERY_ADDRESS = ("0.0.0.0", "*")


def _listen(host: str, port: int) -> Any:
    if host not in LOOPBACK + EVERY_ADDRESS and not settings.PUBLIC_URL:
        raise InputError(f"to listen on {host}, set OSCWEB_URL to the address that people will type")
    # Waitress keeps a large request in a file, which belongs with the data and not in a small or shared /tmp.
    tempfile.tempdir = str(settings.FILE_UPLOAD_TEMP_DIR)
    proxy = {"trusted_proxy": "*", "trusted_proxy_headers": "x-forwarded-proto x-forwarded-for"}
    try:
        return create_server(
            get_wsgi_application(),
            host=host,
            port=port,
            threads=THREADS,
            max_request_body_size=settings.MAX_REQUEST_BYTES,
            recv_bytes=2**18,
            asyncore_use_poll=True,
            **(proxy if settings.BEHIND_TLS_PROXY else {}),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); choose another with --port") from None


@contextmanager
def _opened(host: str, port: int, demo: bool) -> Iterator[Any]:
    # Waitress stops cleanly on KeyboardInterrupt. A shell's background job starts with SIGINT ignored.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    server = _listen(host, port)
    with setup_lock(), storage.adding():
        migrate()
        administrator = first_administrator()
        started_before = settings.FILES_DIR / STARTED
        if demo and not started_before.exists():
            start_demo(administrator)
        started_before.touch()
    address = settings.PUBLIC_URL or f"http://127.0.0.1:{getattr(server, 'effective_port', port)}"
    note_address(address)
    print(f"OscWeb is running at {address}/ with its data in {settings.DATA_DIR}")
    if not administrator.has_usable_password():
        print(f"Choose a password for “{administrator}” at {address}{password_link(administrator)}")
    if host in EVERY_ADDRESS and not settings.PUBLIC_URL:
        print("Other machines are refused until OSCWEB_URL names the address that they type.")
    print("Ctrl-C stops it.", flush=True)
    yield server


def web(host: str, port: int, demo: bool) -> None:
    with _opened(host, port, demo) as server:
        server.run()


def up(host: str, port: int, demo: bool) -> None:
    with _opened(host, port, demo) as server, supervised_workers(["quick", "training"]):
        server.run()
