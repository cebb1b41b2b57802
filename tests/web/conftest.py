import os

import pytest
from rest_framework.test import APIClient

from oscweb.accounts.models import Membership, Project, Role, Token, User

PASSWORD = "inter-area 0.37 Hz"


def pytest_itemcollected(item):
    """For `-k uses_database`. The others need none, or start servers on SQLite whatever the tests are given."""
    if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
        item.extra_keyword_matches.add("uses_database")


@pytest.fixture(scope="session")
def django_db_modify_db_settings_parallel_suffix(request):
    """Each test process has its own SQLite file already, and real workers must find it under its usual name."""
    if os.environ.get("DATABASE_URL"):
        request.getfixturevalue("django_db_modify_db_settings_xdist_suffix")


@pytest.fixture(autouse=True)
def files_dir(settings, tmp_path):
    settings.FILES_DIR = tmp_path / "files"
    settings.FILES_DIR.mkdir()
    return settings.FILES_DIR


@pytest.fixture
def owner(db):
    return User.objects.create_user("owner", password=PASSWORD)


@pytest.fixture
def project(owner):
    return Project(name="West").save_with_owner(owner)


def member(project, role):
    user = User.objects.create_user(role.name.lower(), password=PASSWORD)
    Membership.objects.create(project=project, user=user, role=role)
    return user


@pytest.fixture
def editor(project):
    return member(project, Role.EDITOR)


@pytest.fixture
def viewer(project):
    return member(project, Role.VIEWER)


@pytest.fixture
def outsider(db):
    user = User.objects.create_user("outsider", password=PASSWORD)
    Project(name="East").save_with_owner(user)
    return user


@pytest.fixture
def api():
    def client_for(user, read_only=False):
        token = Token.objects.create(user=user, name="tests", read_only=read_only)
        client = APIClient()
        client.credentials(HTTP_AUTHORIZATION=f"Token {token.secret}")
        return client

    return client_for
