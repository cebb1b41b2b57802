"""Playwright drives only its own build of Firefox, so a script added to the report prints what an ordinary one drew."""

import json
import shutil
import subprocess
import threading

import pytest
from django.urls import reverse

from oscweb.library.models import Recording

PATIENCE_S = 120
WATCH = b"""<script>
const errors = [];
addEventListener("error", ({ message }) => errors.push(message));
addEventListener("unhandledrejection", ({ reason }) => errors.push(String(reason)));
addEventListener("securitypolicyviolation", ({ blockedURI }) => errors.push(blockedURI));
const looking = setInterval(() => {
  const drawn = document.querySelectorAll("figure.chart:has(.downloads)").length;
  const whole = document.readyState === "complete" && drawn === document.querySelectorAll("figure.chart").length;
  if (!whole && !errors.length) return;
  clearInterval(looking);
  const curve = document.querySelector("path.js-line")?.getBoundingClientRect().width;
  const overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  dump(`SEEN ${JSON.stringify({ errors, drawn, curve, overflow, text: encodeURI(document.body.innerText) })}\\n`);
}, 100);
</script>"""


def seen_in_firefox(html, folder):
    firefox = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("Firefox is not on the PATH")
    (folder / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    (folder / "report.html").write_bytes(html.replace(b"<title>", WATCH + b"<title>", 1))
    command = [firefox, "--headless", "--offline", "--no-remote", "--profile", folder, folder / "report.html"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        (deadline := threading.Timer(PATIENCE_S, process.terminate)).start()
        seen = next((line for line in process.stdout if line.startswith("SEEN ")), None)
        deadline.cancel()
        process.terminate()
    assert seen, "Firefox did not finish drawing"
    return json.loads(seen.removeprefix("SEEN "))


def test_the_downloaded_report_is_whole_in_firefox(browser, recording, tmp_path_factory):
    Recording.objects.update(conclusions="Près")
    report = browser.get(reverse("report", args=[recording.pk])).content
    seen = seen_in_firefox(report, tmp_path_factory.mktemp("firefox"))
    assert (seen["errors"], seen["overflow"]) == ([], 0)
    assert seen["drawn"] >= 4 and seen["curve"] > 300
    assert "0.8%20Hz" in seen["text"] and "Pr%C3%A8s" in seen["text"]
