"""The OpenAPI schema is valid, and no request made from it causes a server error."""

import pytest
import schemathesis
from django.core import signals
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from oscweb.accounts.models import Token
from tests.web.populated import populate

EXAMPLES = 6


def test_the_schema_is_valid_and_complete(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yaml")
    assert "/api/v1/classify/" in (tmp_path / "schema.yaml").read_text()


@pytest.fixture
def application():
    # As Django's own test client does, so that a request leaves the test's transaction open.
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (signals.request_started, signals.request_finished):
        signal.connect(close_old_connections)


def test_schemathesis_finds_no_server_error(project, owner, application, files_dir):
    objects = populate(project, owner)
    headers = {"Authorization": f"Token {Token.objects.create(user=owner, name='tests').secret}"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", application, headers=headers)
    answered = set()

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(operation, mode, data):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        # Random ids would stop at 404.
        if "id" in (case.path_parameters or {}):
            case.path_parameters["id"] = objects[operation.path.split("/")[3]].pk
        if isinstance(case.body, dict) and "project" in case.body:
            case.body["project"] = project.pk
        with transaction.atomic():
            response = case.call(headers=headers)
            transaction.set_rollback(True)
        assert response.status_code < 500, (operation.label, case.query, case.body)
        answered.add(response.status_code)

    for found in schema.get_all_operations():
        operation = found.ok()
        check(operation, GenerationMode.POSITIVE)
        if list(operation.query) or list(operation.body):
            check(operation, GenerationMode.NEGATIVE)
    assert {200, 201, 400} <= answered
