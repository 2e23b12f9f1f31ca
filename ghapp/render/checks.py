"""A check run, in words."""

from collections.abc import Iterator

from msgspec.structs import replace

from ghapp.lifecycle.view.checks import Verdict
from ghapp.model.pulls import Annotation, Check
from ghapp.model.report import Report
from ghapp.render import markdown, notices

SUMMARY_BYTES = 20_000


def render(verdict: Verdict, report: Report) -> Check:
    name, conclusion, title, summary, *_ = verdict
    if title and summary:
        return Check(name=name, conclusion=conclusion, title=title, summary=notices.markdown(summary), url=report.url)
    return Check(
        name=name,
        conclusion=conclusion,
        title=markdown.headline(report),
        summary=markdown.render(replace(report, next_steps=()), SUMMARY_BYTES),
        annotations=() if conclusion == "success" else tuple(dict.fromkeys(annotations(report))),
        url=report.url,
    )


def annotations(report: Report) -> Iterator[Annotation]:
    for component in report.components:
        for diagnostic in component.diagnostics:
            if diagnostic.severity == "error" and diagnostic.file and diagnostic.line:
                yield Annotation(
                    path=diagnostic.file,
                    start_line=diagnostic.line,
                    end_line=diagnostic.end_line or diagnostic.line,
                    annotation_level="failure",
                    title=diagnostic.summary[:255],
                    message=(diagnostic.detail or diagnostic.summary)[:10_000],
                )
