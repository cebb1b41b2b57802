"""The `oscweb` command: the engine's commands, and the server's."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from engine.cli import build_parser, dispatch


def _perform(function: str, options: list[str], arguments: argparse.Namespace) -> None:
    # Django starts only for the server's commands, and their modules need it started.
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "oscweb.settings"
    # Imports make no garbage, and a search of all that they did make would stall a request now and then.
    gc.disable()
    django.setup()
    perform = resolve_name(function)
    gc.freeze()
    gc.enable()
    perform(*(getattr(arguments, name) for name in options))


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError
    return int(text)


def main(argv: Sequence[str] | None = None) -> int:
    parser, commands = build_parser("oscweb")

    def add(name: str, summary: str, function: str, arguments: dict[str, dict[str, Any]]) -> None:
        command = commands.add_parser(name, help=summary, description=summary)
        options = [command.add_argument(flag, **declared).dest for flag, declared in arguments.items()]
        command.set_defaults(perform=partial(_perform, function, options))

    serving: dict[str, dict[str, Any]] = {
        "--host": {"default": "127.0.0.1", "help": "the address to listen on (default: loopback)"},
        "--port": {"type": port, "default": 8000, "help": "the port (default: 8000; 0 takes a free one)"},
        "--no-demo": {"action": "store_false", "dest": "demo", "help": "make no demo project on first start"},
    }
    queue = {"choices": ["quick", "training"], "required": True, "help": "the queue to take runs from"}
    archive = {"type": Path, "metavar": "FILE.tar"}
    add("up", "Start the web server and the workers.", "oscweb.serving:up", serving)
    add("web", "Start the web server alone.", "oscweb.serving:web", serving)
    add("worker", "Start one worker.", "oscweb.runs.worker:serve", {"--queue": queue})
    add("worker-health", "Exit 0 if a worker on this host is alive.", "oscweb.runs.worker:check_health", {})
    add("token", "Print a new API token for the first administrator.", "oscweb.installation:print_token", {})
    add("reset-password", "Print a link that sets a password.", "oscweb.installation:print_link", {"username": {}})
    add("backup", "Save the database and all stored files.", "oscweb.backup:back_up", {"archive": archive})
    add("restore", "Load a backup into an empty installation.", "oscweb.backup:restore", {"archive": archive})
    return dispatch(parser, argv)


if __name__ == "__main__":
    sys.exit(main())
