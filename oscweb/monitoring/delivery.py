"""Sends alerts through Apprise, and keeps trying."""

import logging
import re
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from django.conf import settings
from django.db.models import Exists, F, OuterRef, QuerySet
from django.urls import reverse
from django.utils import timezone

from engine.errors import InputError
from oscweb.monitoring.models import Delivery, Destination

# The pause after a failure doubles from the first to the longest, so the attempts span about a day.
FIRST_PAUSE, LONGEST_PAUSE, MOST_ATTEMPTS = timedelta(seconds=5), timedelta(minutes=15), 100
TIMEOUT_S = 30
# A worker that has not finished sending by then was killed.
LEASE = timedelta(seconds=2 * TIMEOUT_S)
ADDRESS_HELP = (
    "Mail: mailtos://USER:PASSWORD@SERVER:587?from=SENDER&to=RECIPIENT, or mailto:// for a relay without TLS. "
    "A webhook: its https:// address. Any other Apprise address works too. It is never shown again."
)


def _service(url: str) -> Any:
    import apprise

    # It logs the addresses that it cannot read, secrets and all.
    logging.getLogger(apprise.LOGGER_NAME).propagate = False
    asset = apprise.AppriseAsset(app_id="OscWeb", app_desc="OscWeb", app_url="", image_url_mask="", image_url_logo="")
    service = apprise.Apprise.instantiate(url, asset)
    if service is None and re.match(r"https?://", url):
        # Not a service that Apprise knows by its address, so it gets JSON. A dash passes a parameter on.
        parts = urlsplit(url)
        query = urlencode([(f"-{key}", value) for key, value in parse_qsl(parts.query)], quote_via=quote)
        service = apprise.Apprise.instantiate(f"json{parts.scheme[4:]}://{parts.netloc}{parts.path}?{query}", asset)
    return service


def get_ready(project_id: int) -> None:
    """Apprise takes seconds to load, which the first alert must not wait for. This connects nowhere."""
    for destination in Destination.objects.filter(project=project_id):
        _service(destination.url)


def service_name(url: str) -> str:
    try:
        service = _service(url) if len(url.split()) == 1 else None
    except ValueError:
        service = None
    if service is None or not service.enabled:
        raise InputError(f"That is no address that alerts can be sent to. {ADDRESS_HELP}")
    return {"E-Mail": "Mail", "JSON": "Webhook"}.get(name := str(service.service_name), name)


def _notify(destination: Destination, title: str, text: str, path: str, kind: str) -> str:
    """Gives why it failed, in words that hold no part of the address, or nothing."""
    import apprise

    sender, body = apprise.Apprise(), f"{text}\n\n{settings.PUBLIC_URL or destination.site}{path}"
    sender.add(_service(destination.url))
    title = " ".join(title.split())
    with sender.notify(body, title, kind, "text", timeout=TIMEOUT_S, log_level=logging.DEBUG) as result:
        said = " ".join(entry.message for entry in result.logs() if not entry.message.startswith(("JSON P", "Email ")))
        if result:
            return ""
    if status := re.search(r"error=([1-5]\d\d)\b", said):
        return f"The server answered with HTTP status {status[1]}."
    return next(
        (cause for pattern, cause in _CAUSES.items() if re.search(pattern, said)), "The server did not take it."
    )


_CAUSES = {
    "Connection refused": "The server refused the connection.",
    "Name or service not known|name resolution|NameResolution": "The server's name is not known.",
    "CERTIFICATE_VERIFY_FAILED": "The server's certificate is not trusted.",
    r"SSL:|STARTTLS extension": "The server does not speak TLS as the address says.",
    r"\(53[045],|AUTH extension": "The mail server refused the user or the password.",
    r"\(55\d,": "The mail server refused the sender or the recipient.",
    "timed out|Timeout": "The server did not answer in time.",
}


def send_test(destination: Destination) -> None:
    text = f"Alerts of the project “{destination.project}” will come here."
    if error := _notify(destination, "OscWeb: a test", text, reverse("alerts", args=[destination.project_id]), "info"):
        raise InputError(f"The test did not reach “{destination}”. {error}")


def due(late: timedelta = timedelta()) -> QuerySet[Delivery]:
    """That an alert has cleared waits until the alert itself has gone to the same place."""
    before = Delivery.objects.filter(
        alert=OuterRef("alert"), destination=OuterRef("destination"), pk__lt=OuterRef("pk")
    )
    return Delivery.objects.filter(~Exists(before.exclude(due_at=None)), due_at__lte=timezone.now() - late)


def deliver(delivery_id: int) -> None:
    row = Delivery.objects.filter(pk=delivery_id)
    if not due().filter(pk=delivery_id).exists():
        return
    if not row.filter(due_at__lte=timezone.now()).update(due_at=timezone.now() + LEASE, attempts=F("attempts") + 1):
        return
    if (delivery := row.select_related("alert", "destination").first()) is None:
        return
    alert = delivery.alert
    if delivery.stage == Delivery.Stage.RAISED:
        title, text, kind = f"OscWeb alert {alert.pk}: {alert.title}", alert.text, "warning"
    else:
        title, text, kind = f"OscWeb alert {alert.pk} cleared: {alert.title}", alert.cleared_text, "success"
    if not (error := _notify(delivery.destination, title, text, alert.get_absolute_url(), kind)):
        row.update(delivered_at=timezone.now(), due_at=None, error="")
        return
    pause = min(FIRST_PAUSE * 2 ** min(delivery.attempts - 1, 16), LONGEST_PAUSE)
    row.update(error=error, due_at=timezone.now() + pause if delivery.attempts < MOST_ATTEMPTS else None)


def retry(deliveries: QuerySet[Delivery]) -> int:
    """Now, for those that have failed."""
    return deliveries.filter(delivered_at=None).exclude(error="").update(due_at=timezone.now(), error="")
