"""The quality report as text. It needs no numerical library, so listing the jobs stays quick."""

from engine.synthesis.results import GeneratorFacts, Quality


def describe_windows(count: int, facts: GeneratorFacts) -> str:
    """Says which rows are of which class, since a `.npy` file cannot."""
    labels = [each["label"] for each in facts.get("classes", [])]
    order = f": the first {-(-count // 2)} {labels[0]}, and the rest {labels[1]}" if len(labels) > 1 else ""
    return f"Made {count} synthetic windows{order}."


def describe_quality(report: Quality) -> str:
    width = 2 + max(len(figure["label"]) for figure in report["figures"])
    lines = [report["verdict"], "", f"{'':{width}}{'Synthetic':>10}{'Real':>10}  Target"]
    for figure in report["figures"]:
        target = f"{figure['target']}: {figure['outcome']}" if figure["target"] else ""
        lines.append(f"{figure['label']:{width}}{figure['value']:10.3g}{figure['real']:10.3g}  {target}".rstrip())
    return "\n".join(lines)
