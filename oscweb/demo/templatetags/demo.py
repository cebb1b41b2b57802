from typing import Any

from django import template

from oscweb.accounts.models import Project
from oscweb.demo.project import CONVERTERS, EXAMPLE_GRIDS, EXAMPLES, PRACTICE, STEPS, demo_runs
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
        "done": finished.filter(name__in=[step.name for step in STEPS]).exclude(kind="scan").count(),
        "source": examples.filter(verdict="forced", grid__built_in=EXAMPLE_GRIDS[EXAMPLES])
        .order_by("-certainty", "pk")
        .first(),
        "converter": project.recording_set.filter(created_by=None, grid__built_in=EXAMPLE_GRIDS[CONVERTERS]).last(),
        "practice": project.dataset_set.filter(name=PRACTICE).first(),
        "detector": finished.filter(kind="train-detector").last(),
        "localizer": finished.filter(kind="train-localizer").last(),
        "scan": project.scan_set.filter(created_by=None).first(),
        "synthesis": finished.filter(kind="synthesize").last(),
    }
