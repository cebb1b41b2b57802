import re
from datetime import timedelta

import pytest
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from oscweb.accounts.administration import first_administrator, password_link
from oscweb.accounts.models import Invitation, Membership, Project, Role, Token, User
from tests.web.conftest import PASSWORD

NEW_PASSWORD = {"new_password1": "local mode 1.41 Hz", "new_password2": "local mode 1.41 Hz"}


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client


def shown_once(redirection):
    page, reloaded = (redirection.client.get(redirection.url).text for _ in range(2))
    assert "shown-once" not in reloaded
    return re.search(r'id="shown-once" readonly value="([^"]+)"', page)[1]


def invite(owner, project, role=Role.VIEWER):
    return shown_once(signed_in(owner).post(reverse("members", args=[project.pk]), {"role": role}))


def test_first_administrator_has_no_password_until_the_link_is_used_once(db, client):
    administrator = first_administrator()
    assert not administrator.has_usable_password()
    link = password_link(administrator)
    assert client.post(client.get(link).url, NEW_PASSWORD).url == reverse("projects")
    assert first_administrator().check_password(NEW_PASSWORD["new_password1"])
    assert "no longer works" in Client().get(link).text


def test_logins_lock_after_five_failures_for_that_name_alone(owner, editor, client):
    def attempt(user, password):
        return client.post(reverse("login"), {"username": user.username, "password": password}).status_code

    assert [attempt(owner, "wrong") for _ in range(5)] == [200, 200, 200, 200, 429]
    assert attempt(owner, PASSWORD) == 429
    assert attempt(editor, PASSWORD) == 302


def test_only_an_administrator_makes_a_reset_link(owner, editor, client):
    address = reverse("reset-password", args=[editor.pk])
    assert signed_in(owner).post(address).status_code == 403
    link = shown_once(signed_in(first_administrator()).post(address))
    client.post(client.get(link).url, NEW_PASSWORD)
    editor.refresh_from_db()
    assert editor.check_password(NEW_PASSWORD["new_password1"])


def test_an_administrator_sees_only_their_own_projects(project):
    assert project not in Project.objects.allowed(first_administrator())


def test_an_invitation_signs_one_person_up_with_its_role(owner, project, client):
    link = invite(owner, project)
    client.post(link, {"username": "colleague", "password1": PASSWORD, "password2": PASSWORD})
    assert Membership.objects.get(project=project, user__username="colleague").role == Role.VIEWER
    assert Client().get(link).status_code == 404


def test_a_member_gains_an_invitations_higher_role_and_otherwise_leaves_it_open(owner, project, viewer):
    link = invite(owner, project, Role.EDITOR)
    assert "You have the owner role here already" in signed_in(owner).post(link, follow=True).text
    signed_in(viewer).post(link)
    assert [member.role for member in project.memberships.all()] == [Role.OWNER, Role.EDITOR]
    assert not Invitation.objects.exists()


def test_an_invitation_expires(owner, project, outsider):
    link = invite(owner, project)
    Invitation.objects.update(created_at=timezone.now() - timedelta(days=8))
    assert signed_in(outsider).post(link).status_code == 404
    assert not project.memberships.filter(user=outsider).exists()


def test_a_removed_owner_cannot_return_by_their_own_link(owner, project, editor):
    link = invite(owner, project, Role.OWNER)
    editor.memberships.get().change_role(Role.OWNER)
    signed_in(editor).post(reverse("change-member", args=[owner.memberships.get().pk]), {"remove": ""})
    assert signed_in(owner).post(link).status_code == 404


@pytest.mark.parametrize("change", [{"remove": ""}, {"role": Role.EDITOR}])
def test_the_last_owner_stays(owner, project, change):
    signed_in(owner).post(reverse("change-member", args=[owner.memberships.get().pk]), change)
    assert owner.memberships.get().role == Role.OWNER


def test_a_viewer_may_leave_but_not_promote_themselves(viewer):
    address = reverse("change-member", args=[viewer.memberships.get().pk])
    assert signed_in(viewer).post(address, {"role": Role.OWNER}).status_code == 403
    signed_in(viewer).post(address, {"remove": ""})
    assert not viewer.memberships.exists()


def test_a_token_is_stored_hashed_and_can_be_revoked(owner, client):
    secret = shown_once(signed_in(owner).post(reverse("tokens"), {"name": "nightly"}))
    assert secret not in str(Token.objects.values().get())
    headers = {"Authorization": f"Token {secret}"}
    assert client.get("/api/v1/projects/", headers=headers).status_code == 200
    signed_in(owner).post(reverse("revoke-token", args=[Token.objects.get().pk]))
    assert client.get("/api/v1/projects/", headers=headers).status_code == 401


def test_a_suspended_user_s_token_stops(owner, api):
    client = api(owner)
    signed_in(first_administrator()).post(reverse("toggle-person", args=[owner.pk]))
    assert not User.objects.get(pk=owner.pk).is_active
    assert client.get("/api/v1/projects/").status_code == 401


def test_a_read_only_token_reads_and_changes_nothing(owner, project, api):
    client = api(owner, read_only=True)
    assert client.get("/api/v1/projects/").json()["results"][0]["name"] == project.name
    assert client.delete(f"/api/v1/projects/{project.pk}/").status_code == 403
    assert client.post("/api/v1/tokens/", {"name": "full"}).status_code == 403


def test_a_misspelt_key_is_refused_in_the_one_error_shape(owner, api):
    response = api(owner).post("/api/v1/projects/", {"name": "North", "descripton": "x"})
    assert response.status_code == 400
    assert response.json() == {
        "error": {
            "code": "invalid",
            "message": "descripton: No such field.",
            "fields": {"descripton": ["No such field."]},
        }
    }


def test_members_are_invited_and_changed_over_rest(owner, project, editor, outsider, api):
    request = {"project": project.pk, "role": "viewer"}
    assert api(editor).post("/api/v1/invitations/", request).status_code == 400
    signed_in(outsider).post(api(owner).post("/api/v1/invitations/", request).json()["link"])
    joined = project.memberships.get(user=outsider)
    assert api(owner).patch(f"/api/v1/members/{joined.pk}/", {"role": "editor"}).json()["role"] == "editor"


def test_deleting_a_project_needs_its_name(owner, project):
    address = reverse("delete-project", args=[project.pk])
    signed_in(owner).post(address, {"confirm": "west"})
    assert Project.objects.filter(pk=project.pk).exists()
    signed_in(owner).post(address, {"confirm": "West"})
    assert not Project.objects.filter(pk=project.pk).exists()


def test_pages_carry_a_policy_that_allows_no_other_host(db, client):
    assert client.get(reverse("login"))["Content-Security-Policy"].startswith("default-src 'self';")
    assert client.get("/healthz").json() == {"status": "ok"}


def test_refusals_say_why_on_a_page_of_the_product(owner, viewer, project):
    assert "needs the owner role" in signed_in(viewer).get(reverse("project-settings", args=[project.pk])).text
    assert "Only an administrator" in signed_in(owner).get(reverse("people")).text
    assert "OSCWEB_URL" in Client().get("/", headers={"Host": "unannounced.invalid"}).text
    assert "out of date" in Client(enforce_csrf_checks=True).post(reverse("login")).text
