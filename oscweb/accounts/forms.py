from django import forms
from django.contrib.auth.forms import UserCreationForm

from oscweb.accounts.models import Project, Role, Token, User
from oscweb.typed_numbers import form_field


class ProjectForm(forms.ModelForm):
    class Meta:
        model = Project
        fields = ["name", "description", "amplitude_threshold_mw", "damping_threshold_percent"]
        widgets = {"description": forms.Textarea({"rows": 2})}
        formfield_callback = form_field


class RoleForm(forms.Form):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=int, initial=Role.EDITOR)


class SignUpForm(UserCreationForm):
    class Meta:
        model = User
        fields = ["username"]


class TokenForm(forms.ModelForm):
    class Meta:
        model = Token
        fields = ["name", "read_only"]
