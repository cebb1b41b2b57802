import json

import plotly.graph_objects as go
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from engine.jobs import all_jobs
from engine.settings import stored_input
from oscweb.charts.theme import figure, figure_json
from oscweb.runs import lifecycle
from oscweb.runs.forms import SettingsForm, as_text, split_list
from oscweb.runs.kinds import is_upload, offered_jobs
from oscweb.runs.models import Run
from oscweb.runs.templatetags.charts import data_table, duration

MARKUP = '<a href="x">&'


@pytest.fixture(autouse=True)
def signed_in(client, editor):
    client.force_login(editor)


def untouched(form):
    return {field.name: field.value() or "" for field in form if field.value() != []}


@pytest.mark.parametrize("kind", sorted(offered_jobs()))
def test_every_form_gives_its_jobs_defaults_under_every_preset(client, project, kind):
    job = all_jobs()[kind]
    form_url = reverse("run-new", args=[project.pk, kind])
    assert form_url in client.get(reverse("run-choose", args=[project.pk])).text
    assert client.get(form_url).status_code == 200
    fields = job.settings.model_fields
    plain = [name for name, field in fields.items() if not (stored_input(field) or is_upload(field))]
    inputs = {
        name: ["data"]
        for name, field in fields.items()
        if is_upload(field) or (name not in plain and field.is_required())
    }
    for chosen in [{"preset": name} for name in job.settings.presets] or [{}]:
        form = SettingsForm(job, project, untouched(SettingsForm(job, project, only=plain)) | chosen, only=plain)
        assert form.is_valid(), form.errors
        assert job.settings(**form.given, **inputs) == job.settings(**chosen, **inputs)


def test_a_form_shows_pydantics_refusal_beside_the_field(client, project):
    page = client.post(reverse("run-new", args=[project.pk, "trial"]), {"step_s": "nan", "band_hz": "1"})
    assert set(page.context["form"].errors) == {"step_s", "band_hz"}
    assert not Run.objects.exists()


def test_run_again_starts_from_a_runs_settings_and_gives_the_same_result(client, project, finished):
    first = finished(preset="long", keep_model=False, band_hz=[0.25, 2], seed=9)
    url = f"{reverse('run-new', args=[project.pk, 'trial'])}?again={first.pk}"
    page = client.get(url)
    client.post(url, untouched(page.context["form"]) | {"run-seed": page.context["launch"]["seed"].value()})
    finished()
    second = Run.objects.get(created_by__username="editor")
    assert (second.settings, second.result) == (first.settings, first.result)


def test_the_form_starts_a_sweep(client, project):
    sweep = {"run-vary0": "steps", "run-values0": "1, 2", "run-vary1": "keep_model", "run-values1": "yes, no"}
    page = client.post(reverse("run-new", args=[project.pk, "trial"]), sweep, follow=True)
    assert len({(run.settings["steps"], run.settings["keep_model"]) for run in page.context["page"]}) == 4


def test_users_text_stays_text_on_every_page(client, project, finished):
    run = finished(name=MARKUP, keep_model=True)
    client.post(reverse("run-edit", args=[run.pk]), {"name": MARKUP, "tags": as_text([MARKUP])})
    client.post(reverse("run-comment", args=[run.pk]), {"text": MARKUP})
    assert (run.tags.get().name, run.comments.get().text) == (MARKUP, MARKUP)
    lists = [reverse(name, args=[project.pk]) for name in ("runs", "models", "run-compare", "run-compare-curves")]
    for url in [*lists, run.get_absolute_url(), run.made_models.get().get_absolute_url()]:
        text = client.get(url, {"run": run.pk, "metric": "train_loss"}).content.decode()
        assert "lt;a href" in text
        assert MARKUP not in text


def test_figures_escape_all_text_but_a_templates_own_tags():
    trace = go.Bar(x=[MARKUP], y=[1], name="</script>", hovertemplate=f"{MARKUP}<br><extra></extra>")
    text = figure_json(figure(trace, x="a\nb", y=""))
    spec = json.loads(text)
    assert "</script>" not in text
    assert spec["data"][0]["x"] == ['&lt;a href="x"&gt;&amp;']
    assert spec["data"][0]["hovertemplate"] == '&lt;a href="x"&gt;&amp;<br><extra></extra>'
    assert spec["layout"]["xaxis"]["title"]["text"] == "a<br>b"


@given(st.lists(st.text('ab ,"é', min_size=1).map(str.strip).filter(bool)))
def test_a_list_survives_its_text_field(names):
    assert split_list(as_text(names)) == names


def test_the_table_makes_as_many_queries_for_many_runs_as_for_one(client, project, finished, queued):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert client.get(reverse("runs", args=[project.pk])).status_code == 200
        return len(captured)

    finished()
    few = queries()
    for _ in range(60):
        queued().set_tags(["many"])
    lifecycle.cancel(Run.objects.all())
    finished()
    assert queries() == few


def test_the_comparison_warns_only_when_test_sets_differ(client, project, finished):
    same, also_same, other = finished(seed=1), finished(seed=1, steps=5), finished(seed=2)
    url = reverse("run-compare", args=[project.pk])
    assert b"different test sets" not in client.get(url, {"run": [same.pk, also_same.pk]}).content
    assert b"different test sets" in client.get(url, {"run": [same.pk, other.pk]}).content


def test_the_comparison_names_the_best_run_on_one_test_set(client, project, finished):
    worse, better = finished(seed=1), finished(seed=1)
    better.scores.filter(metric__name="accuracy").update(value=1)
    page = client.get(reverse("run-compare", args=[project.pk]), {"run": [worse.pk, better.pk]})
    assert f'accuracy is 100.0%, of <a href="{better.get_absolute_url()}">' in page.text


def test_a_runs_page_folds_only_the_advanced_settings_left_unchanged(client, queued):
    settings = client.get(queued(band_hz=[1, 2]).get_absolute_url()).context["settings"]
    assert ("Band (Hz)", "1, 2") in settings["shown"]
    assert settings["folded"] == [("Step (s)", "0"), ("Fault", "none")]


def test_a_comment_is_deleted_from_the_page_by_its_author_alone(client, queued, owner, editor):
    run = queued()
    own, theirs = (run.comments.create(created_by=user, text="Good.") for user in (editor, owner))
    assert client.get(run.get_absolute_url()).text.count("Delete the comment") == 1
    assert [client.post(reverse("comment-delete", args=[one.pk])).status_code for one in (own, theirs)] == [200, 403]
    assert run.comments.get() == theirs


def test_the_table_can_leave_out_the_runs_of_uploads(client, project, queued):
    experiment = queued()
    Run.objects.bulk_create(Run(project=project, kind=kind) for kind in ("ingest", "diagnose"))
    assert list(client.get(reverse("runs", args=[project.pk]), {"experiments": "true"}).context["page"]) == [experiment]


def test_a_form_does_not_ask_how_to_read_what_is_stored(client, project):
    def asks_the_rate(kind):
        return "rate_hz" in client.get(reverse("run-new", args=[project.pk, kind])).context["form"].fields

    kinds = ["diagnose", "train-detector", "classify-batch", "simulate"]
    assert list(map(asks_the_rate, kinds)) == [False, False, True, True]


def test_a_form_says_where_to_get_the_data_that_it_lacks(client, project):
    assert "Upload your data" in client.get(reverse("run-new", args=[project.pk, "train-detector"])).text
    assert "Upload your data" not in client.get(reverse("run-new", args=[project.pk, "train-localizer"])).text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.004, "4 ms"), (0.067, "0.067 s"), (9.96, "10 s"), (60, "1 min"), (87.4, "1 min 27 s"), (3725, "1 h 2 min")],
)
def test_a_duration_is_worded_in_its_largest_units(seconds, text):
    assert duration(seconds) == text


def test_a_column_of_rounded_numbers_shows_the_same_decimals():
    table = data_table([{"Share": 75.0, "Raw": 1 / 3}, {"Share": 75.1, "Raw": 20.0}, {"Share": None}], "Scores")
    texts = [[cell["text"] for cell, _ in row] for row in table["rows"]]
    assert texts == [["75.0", "0.3333"], ["75.1", "20"], ["–", "–"]]


def test_progress_is_polled_until_the_run_ends(client, queued):
    run = queued()
    url = reverse("run-progress", args=[run.pk])
    assert b"progressbar" in client.get(url).content
    client.post(reverse("run-cancel", args=[run.pk]))
    assert client.get(url).headers["HX-Refresh"] == "true"
    assert b"was cancelled" in client.get(run.get_absolute_url()).content


@pytest.mark.parametrize("query", ["sweep=x", "page=-1", "best=-", "state=odd", f"sweep={10**30}"])
def test_the_table_survives_an_odd_query(client, project, query):
    assert client.get(f"{reverse('runs', args=[project.pk])}?{query}").status_code == 200
