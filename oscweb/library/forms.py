from typing import Any

from django import forms

from oscweb.accounts.models import Project, User
from oscweb.library.grids import choose_grid, grid_choices
from oscweb.library.models import Dataset, Recording
from oscweb.runs.models import TrainedModel


class ModelsForm(forms.Form):
    """The grid and the localizer to diagnose with."""

    grid = forms.ChoiceField(required=False)
    localizer = forms.ModelChoiceField(
        TrainedModel.objects.none(), required=False, empty_label="One that suits the grid"
    )

    def __init__(self, project: Project, data: Any = None, no_grid: str = "None", **options: Any) -> None:
        super().__init__(data, **options)
        self.project = project
        fields: dict[str, Any] = self.fields
        fields["grid"].choices = [("", no_grid), *grid_choices(project)]
        fields["localizer"].queryset = TrainedModel.objects.filter(project=project, kind="localizer")

    @classmethod
    def of(cls, recording: Recording, data: Any = None) -> "ModelsForm":
        grid = recording.grid and (recording.grid.built_in or recording.grid.pk)
        return cls(recording.project, data, initial={"grid": grid, "localizer": recording.localizer_id})

    def chosen(self, user: User) -> dict[str, Any]:
        key = self.cleaned_data["grid"]
        return self.cleaned_data | {"grid": choose_grid(self.project, user, key) if key else None}


class UploadForm(ModelsForm):
    dataset = forms.ModelChoiceField(Dataset.objects.none(), required=False, empty_label="None", label="Add to dataset")

    def __init__(self, project: Project, data: Any = None, **options: Any) -> None:
        super().__init__(project, data, no_grid="An uploaded grid, if one fits", **options)
        fields: dict[str, Any] = self.fields
        fields["dataset"].queryset = project.dataset_set.all()


class DatasetForm(forms.ModelForm):
    class Meta:
        model = Dataset
        fields = ["name", "description"]
        widgets = {"description": forms.Textarea({"rows": 2})}


class NameForm(forms.Form):
    name = forms.CharField(max_length=200)


class ConclusionsForm(forms.Form):
    conclusions = forms.CharField(
        max_length=20_000, required=False, widget=forms.Textarea({"rows": 4}), help_text="They go into the report."
    )
    # What the writer started from, so that a colleague's text is not overwritten unseen.
    based_on = forms.CharField(required=False, widget=forms.HiddenInput)
