"""Fills the templates, and inlines the scripts and styles that they need."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import inspect
import re
import shlex
from functools import partial
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

import jinja2
from markupsafe import Markup, escape

from pathlens import wording
from pathlens.analysis.compare import Comparison
from pathlens.analysis.results import Analysis
from pathlens.diagnosis.terms import CAUSE_NAMES
from pathlens.reports import conversations, flow_lines, summary
from pathlens.reports.charts import changes as change_charts
from pathlens.reports.charts import models as model_charts
from pathlens.reports.charts import over_time, sequence, waiting
from pathlens.reports.charts import sharing as sharing_charts
from pathlens.reports.charts.flow_key import FlowKey
from pathlens.reports.first_screen import first_screen
from pathlens.reports.html import (
    budget,
    changes,
    links,
    models,
    script_data,
    sharing,
    tables,
)
from pathlens.reports.terminal import compare, papers, whatif
from pathlens.templates import CompiledTemplates

#: BokehJS and its plotting interface, as the Bokeh wheel ships them. Bokeh's Python models would
#: cost more to import and build than the rest of a report.
_BOKEH_SCRIPTS = ("bokeh.min.js", "bokeh-api.min.js")
#: Each may use those before it.
_OWN_SCRIPTS = ("ends.js", "view.js", "packets.js", "tables.js", "readout.js", "charts.js")
_CODE = re.compile("`([^`]+)`")
_FLOW = re.compile(r"\b([Ff]low) (\d+)\b")
#: What the templates call.
_HELPERS = {
    "CAUSE_NAMES": CAUSE_NAMES,
    "summary": summary,
    "lines": conversations,
    "bar": budget,
    "links": links,
    "tables": tables,
    "script_data": script_data,
    "changes": changes,
    "models": models,
    "sharing_parts": sharing,
    "over_time": over_time,
    "sequence": sequence,
    "waiting": waiting,
    "sharing_charts": sharing_charts,
    "model_charts": model_charts,
    "change_charts": change_charts,
    "compare": compare,
    "flow_lines": flow_lines,
    "papers": papers,
    "whatif_lines": whatif,
}


def report(analysis: Analysis) -> str:
    key, screen = FlowKey.of(analysis), first_screen(analysis)
    return _render(
        "report.html.j2",
        script_data.traffic(analysis, key),
        **vars(analysis) | {"subject": screen.subject},
        analysis=analysis,
        diagnosis=analysis.diagnosis,
        screen=screen,
        key=key,
        renamed=partial(_FLOW.sub, lambda found: f"{found[1]} {key.name(int(found[2]))}"),
    )


def comparison(result: Comparison) -> str:
    ends_s = [side.transfer.duration_s for side in (result.before, result.after) if side.transfer]
    span_s = [0.0, max(ends_s, default=0.0) or 1.0]
    return _render(
        "comparison.html.j2", {"span": span_s, "reach": span_s, "flows": {}}, result=result
    )


def _render(template: str, data: dict[str, Any], **values: Any) -> str:
    scripts = _scripts()
    digests = (base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts)
    return (
        _environment()
        .get_template(template)
        .render(
            data=data,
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
        bytecode_cache=CompiledTemplates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= dict(inspect.getmembers(wording, inspect.isfunction))
    environment.filters["file_name"] = lambda path: wording.harmless(PurePath(path).name)
    environment.filters["quoted"] = lambda text: shlex.quote(wording.harmless(text))
    environment.filters["arrows"] = lambda text: text.replace(" -> ", " → ")
    environment.filters["with_code"] = lambda text: Markup(
        _CODE.sub(r"<code>\1</code>", str(escape(text)))
    )
    environment.globals |= _HELPERS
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
