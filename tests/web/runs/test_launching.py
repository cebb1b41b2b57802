import pytest
from django.urls import reverse

from oscweb.runs import registry
from oscweb.runs.models import Run, TrainedModel
from oscweb.runs.submission import submit_sweep
from tests.web.runs.test_pages import untouched


@pytest.fixture
def address(client, project, editor):
    client.force_login(editor)
    return reverse("run-new", args=[project.pk, "trial"])


@pytest.mark.parametrize(
    "rows, wrong, message",
    [
        ([("steps", "1, 2"), ("steps", "3")], "vary1", "varies this already"),
        ([("", ""), ("", "1, 2")], "vary1", "Choose the setting"),
        ([("steps", "")], "values0", "Give its values"),
        ([("steps", "1, many")], "values0", "many: Enter a whole number"),
        ([("seed", "1, -1")], "values0", "-1: It must be greater"),
        ([("step_s", "0,1, 0,2")], "values0", "write decimals with a point"),
    ],
)
def test_a_wrong_row_of_a_sweep_is_refused_where_it_stands(client, address, rows, wrong, message):
    sent = {
        f"run-{part}{n}": text for n, row in enumerate(rows) for part, text in zip(("vary", "values"), row, strict=True)
    }
    launch = client.post(address, sent).context["launch"]
    assert list(launch.errors) == [wrong] and message in launch.errors[wrong][0]
    assert launch.sweeps() and not Run.objects.exists()


def test_a_setting_takes_a_decimal_comma(client, address):
    client.post(address, {"step_s": "0,65"})
    assert Run.objects.get().settings["step_s"] == 0.65


@pytest.mark.parametrize(
    "changes, name",
    [
        ({}, "Ours: steps=2"),
        ({"steps": "5"}, "Ours: steps=5"),
        ({"run-seed": "1", "keep_model": "yes"}, "Ours: steps=2, keep_model=yes, seed=1"),
        ({"run-vary0": "steps", "run-values0": "7"}, "Ours: steps=7"),
        ({"steps": "5", "run-name": "Mine"}, "Mine"),
    ],
)
def test_a_repeats_name_says_what_was_changed(client, address, project, owner, changes, name):
    again = f"{address}?again={submit_sweep(project, owner, 'trial', {}, {'steps': [2]}, name='Ours').runs.get().pk}"
    client.post(again, untouched(client.get(again).context["form"]) | changes)
    assert Run.objects.get(created_by__username="editor").name == name


def test_a_repeat_whose_model_was_deleted_asks_for_another(client, address, queued, finished):
    model = TrainedModel.objects.get(run=finished(name="Ours", keep_model=True))
    again = f"{address}?again={queued(detector=model.pk).pk}"
    registry.delete_model(model)
    page = client.get(again)
    assert "the detector “Ours v1”, which has since been deleted" in page.text
    assert "selected>Deleted</option>" in page.text
    refusal = client.post(again, untouched(page.context["form"]))
    assert refusal.context["form"].errors == {"detector": ["This has been deleted. Choose another."]}
