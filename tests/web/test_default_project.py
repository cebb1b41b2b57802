"""Where a REST call that names no project goes."""

import pytest

from oscweb.accounts.models import Membership, Project, Role


@pytest.fixture
def destination(api):
    return lambda user: api(user).post("/api/v1/datasets/", {"name": "Private"}).json().get("project")


@pytest.mark.parametrize("has_called_before", [True, False])
def test_becoming_an_owner_of_a_teams_project_sends_nothing_there(project, editor, destination, has_called_before):
    before = destination(editor) if has_called_before else None
    editor.memberships.get(project=project).change_role(Role.OWNER)
    after = destination(editor)
    assert after != project.pk
    assert before in (None, after)
    assert list(Project.objects.get(pk=after).memberships.values_list("user", flat=True)) == [editor.pk]


def test_losing_a_role_refuses_the_call_and_sends_it_nowhere_else(project, owner, editor, destination, api):
    Project(name="Another").save_with_owner(owner)
    editor.memberships.get().change_role(Role.OWNER)
    own = Membership.objects.get(project=project, user=owner)
    own.change_role(Role.EDITOR)
    assert destination(owner) == project.pk
    own.change_role(Role.VIEWER)
    refusal = api(owner).post("/api/v1/datasets/", {"name": "Private"})
    assert (refusal.status_code, "`project`" in refusal.json()["error"]["message"]) == (403, True)


def test_after_the_default_project_is_deleted_a_private_one_is_made(project, owner, outsider, destination):
    team = Project.objects.allowed(outsider).get()
    Membership.objects.create(project=team, user=owner, role=Role.OWNER)
    project.delete()
    assert destination(owner) not in (None, team.pk)
