import numpy as np
from django.urls import reverse

from tests.pmu import table_csv


def test_the_page_and_the_report_show_each_plant_at_the_sidebands(browser, uploaded):
    time_s = np.arange(3000) / 1000
    size, columns = np.minimum(0.001 * np.exp(3 * time_s), 0.04), {"Time (s)": time_s}
    for turn, phase in enumerate("ABC"):
        mains, tone = (np.exp(2j * np.pi * (hertz * time_s - turn / 3)) for hertz in (50, 20))
        columns[f"POI V{phase} (kV)"] = 200 * (mains + size * tone).real
        for plant, admittance in {"Alder": 0.5, "<b>Birch": -2}.items():
            columns[f"{plant} I{phase} (A)"] = 400 * (-mains + admittance * size * tone).real
    noisy = [column + np.random.default_rng(0).normal(0, 0.02, 3000) for column in [*columns.values()][1:]]
    recording = uploaded("feeders.csv", table_csv(",".join(columns), time_s, *noisy)).recordings.get()
    for route in ("recording", "report"):
        text = browser.get(reverse(route, args=[recording.pk])).text
        assert "at 20 Hz in the waveforms (30 Hz in the phasors)" in text and "<b>Birch" not in text
        assert "Resistance at 20.0 Hz (Ω)" in text and ">-250<" in text.replace(" ", "").replace("\n", "")
        assert "Energy that each terminal sends out" in text


def test_a_skipped_methods_note_links_to_the_channels(browser, uploaded):
    time_s = np.arange(900) / 30
    power = 300 + 20 * np.sin(5 * time_s) + np.random.default_rng(0).normal(0, 0.2, 900)
    recording = uploaded("power.csv", table_csv("Time (s),G1 P (MW)", time_s, power)).recordings.get()
    text = browser.get(recording.get_absolute_url()).text
    assert "no voltage angle or frequency to go with it" in text and "--quantities" not in text
    assert f'<a href="{reverse("recording-settings", args=[recording.pk])}">Set the channels</a>' in text
