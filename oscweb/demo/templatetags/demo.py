from typing import Any

from django import template

from oscweb.accounts.models import Project
from oscweb.demo.project import PRACTICE, STEPS, demo_runs
from oscweb.library.models import Label
from oscweb.runs.models import ACTIVE, State

register = template.Library()


@register.simple_tag
def demo_results(project: Project) -> dict[str, Any]:
    """The finished examples that the guide links to."""
    runs = demo_runs(project)
    finished = runs.filter(state=State.SUCCEEDED)
    examples = project.recording_set.filter(labels__origin=Label.Origin.SIMULATOR, labels__verdict="forced")
    return {
        "preparing": runs.filter(state__in=ACTIVE).exists(),
        "steps": len(STEPS),
        "done": finished.filter(name__in=[step.name for step in STEPS]).count(),
        "source": examples.filter(verdict="forced").order_by("-certainty", "pk").first(),
        "practice": project.dataset_set.filter(name=PRACTICE).first(),
        "detector": finished.filter(kind="train-detector").last(),
        "localizer": finished.filter(kind="train-localizer").last(),
        "synthesis": finished.filter(kind="synthesize").last(),
    }
