"""Every route, as everyone who should not get through it. A new route joins the walk by itself."""

import re

from django.core.files.base import ContentFile
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from oscweb.accounts.models import User
from oscweb.library.models import Dataset
from tests.pmu import pmu_csv
from tests.web.populated import SECRET, populate, stored_state

OPEN_TO_ALL = {"healthz", "login", "logout", "join", "set-password"}
# These make something of the caller's own, or end their session.
OWN_BUSINESS = {"new-project", "tokens", "api-project-list", "api-token-list", "logout"}
ARGUMENTS = {"kind": "train-detector", "number": 0, "secret": "x", "uidb64": "x", "token": "x"}
NAME_ARGUMENT = {"run-chart": "calibration", "run-file": "predictions.csv", "api-run-file": "predictions.csv"}
NAME_ARGUMENT |= {"events-chart": "timeline", "monitor-chart": "band-rms"}
REFUSED = {302, 401, 403, 404, 405}


def routes(patterns=None, prefix=""):
    for pattern in patterns or get_resolver().url_patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield pattern, (prefix + str(pattern.pattern)).replace("^", "").removeprefix("api/v1/")


def addresses(objects):
    """Each route's name and address, and whether the address names one of the objects."""
    for pattern, route in routes():
        arguments = {}
        for name in pattern.pattern.regex.groupindex:
            if name in ("pk", "project_id"):
                arguments[name] = objects[re.match(r"[a-z/-]+(?=/[<(])", route)[0]].pk
            else:
                arguments[name] = NAME_ARGUMENT[pattern.name] if name == "name" else ARGUMENTS[name]
        yield pattern.name, reverse(pattern.name, kwargs=arguments), bool({"pk", "project_id"} & set(arguments))


def ids(objects):
    """Every name under which a request may carry one of the objects."""
    singular = {word.removesuffix("s").replace("-", "_"): row.pk for word, row in objects.items() if "/" not in word}
    plural = {f"{word}s": row_id for word, row_id in singular.items()}
    return (
        singular
        | plural
        | {"ids": [objects["runs"].pk, objects["recordings"].diagnosis_id], "detector": objects["models"].pk}
    )


def browser_of(user):
    client = Client()
    if user:
        client.force_login(user)
    return client


def text_of(response):
    body = b"".join(response.streaming_content) if response.streaming else response.content
    return body.decode("latin-1") + str(response.headers)


def walk(client, objects):
    fields = ids(objects) | {"name": "x", "text": "x", "verdict": "natural", "role": 3, "confirm": "true"}
    for name, address, names_object in addresses(objects):
        yield name, "get", names_object, client.get(address, ids(objects))
        # The schema takes no parameters of ours, and is large.
        if name != "schema":
            yield name, "get", names_object, client.get(address)
        if name not in OWN_BUSINESS:
            yield name, "post", names_object, client.post(address, fields)
            for method in ("put", "patch", "delete"):
                response = client.generic(method, f"{address}?confirm=true", '{"name": "x"}', "application/json")
                yield name, method, names_object, response


def requests_with_ids(objects, project, dataset):
    """Valid requests on `project` and `dataset` whose bodies name the objects."""
    found = ids(objects)

    def run(kind, **settings):
        return "runs/", {"project": project.pk, "kind": kind, "settings": settings}

    def upload(**choice):
        return "uploads/", {"project": project.pk, "files": ContentFile(pmu_csv(seed=1), "new.csv"), **choice}

    sweep = {"project": project.pk, "kind": "train-detector", "grid": {"datasets": [[found["dataset"]]]}}
    return [
        run("diagnose", files=found["recording"]),
        run("simulate", grid=found["grid"]),
        run("train-detector", datasets=[found["dataset"]]),
        run("train-detector", datasets=[dataset.pk], start_from=found["model"]),
        run("classify-batch", datasets=[found["dataset"]]),
        run("classify-batch", datasets=[dataset.pk], model=found["model"]),
        ("sweeps/", sweep),
        upload(grid=found["grid"]),
        upload(dataset=found["dataset"]),
        ("datasets/", {"project": project.pk, "name": "x", "recordings": [found["recording"]]}),
        (f"datasets/{dataset.pk}/add/", {"sample_sets": [found["sample_set"]]}),
        ("labels/", {"recording": found["recording"], "start_s": 1, "end_s": 2, "verdict": "none"}),
        ("labels/bulk/", {"recordings": [found["recording"]], "verdict": "natural"}),
        ("labels/undo/", {"project": found["project"]}),
        ("comments/", {"run": found["run"], "text": "x"}),
        ("named-modes/", {"project": found["project"], "name": "x", "low_hz": 1, "high_hz": 2}),
        ("destinations/", {"project": found["project"], "name": "x", "url": "json://127.0.0.1"}),
        ("monitors/", {"project": found["project"], "name": "x", "source": "tcp://127.0.0.1:1", "enabled": False}),
        ("invitations/", {"project": found["project"], "role": "owner"}),
    ]


def post(client, path, body):
    return client.post(f"/api/v1/{path}", body, format="multipart" if path == "uploads/" else "json")


def test_no_route_leaks_or_changes_anything(project, owner, viewer, outsider, api, files_dir):
    objects = populate(project, owner)
    own_project = outsider.memberships.get().project
    own_dataset = Dataset.objects.create(project=own_project, name="Own")
    strangers = [browser_of(None), browser_of(outsider), api(outsider)]
    readers = [browser_of(viewer), api(viewer), api(owner, read_only=True)]
    outsider_api, viewer_api, owner_api = strangers[2], readers[1], api(owner)
    as_owner = browser_of(owner)
    before = stored_state(files_dir)

    for client in strangers:
        for name, method, names_object, response in walk(client, objects):
            assert SECRET not in text_of(response), (name, method)
            assert response.status_code < 500, (name, method)
            if names_object or (client is strangers[0] and name not in OPEN_TO_ALL):
                assert response.status_code in REFUSED, (name, method)
    for client in readers:
        for name, method, _, response in walk(client, objects):
            assert response.status_code < 500, (name, method)
    assert stored_state(files_dir) == before
    # An administrator may do more in their own projects, and no more in anyone else's.
    User.objects.update(is_superuser=True)
    before = stored_state(files_dir)
    for path, body in requests_with_ids(objects, own_project, own_dataset):
        response = post(outsider_api, path, body)
        assert response.status_code in (400, 404) and SECRET not in text_of(response), (path, body)
    for path, body in requests_with_ids(objects, project, objects["datasets"]):
        assert post(viewer_api, path, body).status_code in (400, 403), (path, body)
    swing = {"rate_hz": 30, "windows": [list(range(300))], "model": objects["models"].pk}
    assert post(outsider_api, "classify/", swing).status_code in (400, 404)
    assert stored_state(files_dir) == before

    # The refusals above mean something only if the same requests work for the owner.
    assert post(owner_api, "classify/", swing).status_code == 200
    unreached = [
        name
        for name, address, names_object in addresses(objects)
        if names_object and all(as_owner.get(address, query).status_code in (403, 404) for query in ({}, ids(objects)))
    ]
    assert unreached == []
    for path, body in requests_with_ids(objects, project, objects["datasets"]):
        with transaction.atomic():
            response = post(owner_api, path, body)
            assert response.status_code < 300, (path, response.json())
            transaction.set_rollback(True)


def test_deleting_a_project_removes_all_its_rows_and_files(
    project, owner, api, files_dir, django_capture_on_commit_callbacks
):
    populate(project, owner)
    with django_capture_on_commit_callbacks(execute=True):
        assert api(owner).delete(f"/api/v1/projects/{project.pk}/").status_code == 204
    rows, files = stored_state(files_dir)
    assert {label for label, kept in rows.items() if kept} == {"accounts.User", "accounts.Token"}
    assert files == {}
