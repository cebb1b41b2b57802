"""A mail server and a webhook on loopback, which keep what they are sent."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from aiosmtpd.controller import Controller

from benchmarks.trial.services import free_port

TOKEN = "k3y-of-the-hook"


class Message(NamedTuple):
    title: str
    text: str
    came_s: float
    path: str = ""


@dataclass
class Inbox:
    # As an administrator would give it.
    url: str = ""
    messages: list[Message] = field(default_factory=list)
    is_down: bool = False

    @property
    def titles(self) -> list[str]:
        return [message.title for message in self.messages]


@contextmanager
def mail_server() -> Iterator[Inbox]:
    port = free_port()
    inbox = Inbox(f"mailto://127.0.0.1:{port}?from=oscweb@example.com&to=desk@example.com")

    class Handler:
        async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
            if inbox.is_down:
                return "451 Try again later"
            mail: Any = message_from_bytes(envelope.content, policy=policy.default)
            inbox.messages.append(Message(str(mail["Subject"]), mail.get_body(["plain"]).get_content(), time.time()))
            return "250 OK"

    controller = Controller(Handler(), "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()


@contextmanager
def webhook() -> Iterator[Inbox]:
    inbox = Inbox()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not inbox.is_down:
                inbox.messages.append(Message(sent["title"], sent["message"], time.time(), self.path))
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if inbox.is_down else HTTPStatus.OK)
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        inbox.url = f"http://127.0.0.1:{server.server_port}/hooks/{TOKEN}?key={TOKEN}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield inbox
        finally:
            server.shutdown()
