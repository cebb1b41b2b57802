from django.contrib.auth import views as auth
from django.urls import path, reverse_lazy

from oscweb.accounts.views import account, members, projects

set_password = auth.PasswordResetConfirmView.as_view(
    template_name="accounts/set_password.html",
    post_reset_login=True,
    post_reset_login_backend="django.contrib.auth.backends.ModelBackend",
    success_url=reverse_lazy("projects"),
)

urlpatterns = [
    path("", projects.projects, name="projects"),
    path("projects/new/", projects.new_project, name="new-project"),
    path("projects/<int:project_id>/settings/", projects.project_settings, name="project-settings"),
    path("projects/<int:project_id>/delete/", projects.delete_project, name="delete-project"),
    path("projects/<int:project_id>/members/", members.members, name="members"),
    path("members/<int:pk>/", members.change_member, name="change-member"),
    path("invitations/<int:pk>/withdraw/", members.withdraw_invitation, name="withdraw-invitation"),
    path("join/<slug:secret>/", members.join, name="join"),
    path("login/", auth.LoginView.as_view(template_name="accounts/login.html"), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path("password/", account.ChangePassword.as_view(), name="change-password"),
    path("password/<uidb64>/<token>/", set_password, name="set-password"),
    path("tokens/", account.tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", account.revoke_token, name="revoke-token"),
    path("people/", account.people, name="people"),
    path("people/<int:pk>/reset/", account.reset_password, name="reset-password"),
    path("people/<int:pk>/toggle/", account.toggle_person, name="toggle-person"),
]
