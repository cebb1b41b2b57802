"""The quality report as text. It needs no numerical library, so listing the jobs stays quick."""

from engine.synthesis.results import Quality


def describe_quality(report: Quality) -> str:
    lines = [report["verdict"], "", f"{'':58}{'Synthetic':>10}{'Real':>10}  Target"]
    for figure in report["figures"]:
        target = f"{figure['target']}: {figure['outcome']}" if figure["target"] else ""
        lines.append(f"{figure['label']:58}{figure['value']:10.3g}{figure['real']:10.3g}  {target}".rstrip())
    return "\n".join(lines)
