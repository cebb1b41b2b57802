from django.contrib import messages
from django.http import HttpRequest
from django.template.loader import render_to_string


def show_once(request: HttpRequest, label: str, secret: str) -> None:
    """On the page that follows a redirect, so that a reload neither shows it again nor makes another."""
    messages.success(request, render_to_string("accounts/shown_once.html", {"label": label, "value": secret}))
