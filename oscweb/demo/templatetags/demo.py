from typing import Any

from django import template

from oscweb.accounts.models import Project
from oscweb.library.models import Recording
from oscweb.runs.models import ACTIVE, Run, State

register = template.Library()


@register.simple_tag
def demo_results(project: Project) -> dict[str, Any]:
    """The finished examples that the guide links to."""
    runs = Run.objects.filter(project=project, created_by=None)
    finished = runs.filter(state=State.SUCCEEDED)
    examples = Recording.objects.filter(project=project, created_by=None, localizer__isnull=False)
    return {
        "preparing": runs.filter(state__in=ACTIVE).exists(),
        "source": examples.filter(labels__verdict="forced").order_by("certainty").last(),
        "detector": finished.filter(kind="train-detector").last(),
        "localizer": finished.filter(kind="train-localizer").last(),
        "synthesis": finished.filter(kind="synthesize").last(),
    }
