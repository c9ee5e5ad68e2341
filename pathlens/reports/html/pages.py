"""Fills the templates, and inlines the scripts and styles that they need."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import inspect
import re
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

import jinja2
from markupsafe import Markup, escape

from pathlens import wording
from pathlens.analysis.compare import Comparison
from pathlens.analysis.results import Analysis
from pathlens.files import write_whole
from pathlens.reports import conversations, summary
from pathlens.reports.html import changes, first_screen, flow_table, models, sharing, time_charts
from pathlens.reports.terminal import compare, papers, whatif

#: BokehJS and its plotting interface, as the Bokeh wheel ships them.
_BOKEH_SCRIPTS = ("bokeh.min.js", "bokeh-api.min.js")
_CODE = re.compile("`([^`]+)`")
_OWN_SCRIPTS = ("page.js", "charts.js")


def report(analysis: Analysis) -> str:
    names = summary.names_in(analysis)
    timeline = analysis.timeline
    return _render(
        "report.html.j2",
        (timeline.from_s, timeline.until_s) if timeline else (0.0, 1.0),
        **vars(analysis),
        analysis=analysis,
        names=names,
        colours=time_charts.colours(analysis),
        time_charts=time_charts,
        flow_table=flow_table,
        sharing_figures=sharing,
        models=models,
    )


def comparison(result: Comparison) -> str:
    ends_s = [side.transfer.duration_s for side in (result.before, result.after) if side.transfer]
    return _render("comparison.html.j2", (0.0, max(ends_s, default=0.0) or 1.0), result=result)


def save(page: str, file: Path) -> None:
    write_whole(file, page)


def _render(template: str, span_s: tuple[float, float], **values: Any) -> str:
    scripts = _scripts()
    digests = (base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts)
    return (
        _environment()
        .get_template(template)
        .render(
            span_s=span_s,
            style=Markup(_static("report.css")),
            scripts=map(Markup, scripts),
            script_digests=" ".join(f"'sha256-{digest}'" for digest in digests),
            version=next(
                (it.version for it in importlib.metadata.distributions(name="pathlens")), ""
            ),
            **values,
        )
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= dict(inspect.getmembers(wording, inspect.isfunction))
    environment.filters["file_name"] = lambda path: wording.harmless(PurePath(path).name)
    environment.filters["arrows"] = lambda text: text.replace(" -> ", " → ")
    environment.filters["with_code"] = lambda text: Markup(
        _CODE.sub(r"<code>\1</code>", str(escape(text)))
    )
    environment.globals |= {
        "summary": summary,
        "lines": conversations,
        "first_screen": first_screen,
        "changes": changes,
        "compare": compare,
        "papers": papers,
        "VERDICTS": whatif.VERDICTS,
        "path_rows": whatif.path_rows,
    }
    return environment


def _scripts() -> list[str]:
    # Found without importing Bokeh, which would take a second.
    bokeh = importlib.util.find_spec("bokeh")
    assert bokeh and bokeh.origin
    folder = Path(bokeh.origin).parent / "server" / "static" / "js"
    theirs = [(folder / name).read_text(encoding="utf-8") for name in _BOKEH_SCRIPTS]
    return theirs + [_static(name) for name in _OWN_SCRIPTS]


def _static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")
