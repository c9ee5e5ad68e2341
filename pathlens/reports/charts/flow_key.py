"""Each flow's one name and one colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pathlens.analysis.results import Analysis, Survey
from pathlens.detect import Sharing
from pathlens.features import Flow
from pathlens.reports import summary
from pathlens.reports.charts import palette


@dataclass(frozen=True)
class FlowKey:
    """By id. A flow that no chart draws is grey, and goes by its id."""

    names: Mapping[int, str]
    colours: Mapping[int, str]

    @classmethod
    def of(cls, result: Survey | Sharing) -> Self:
        if isinstance(result, Sharing):
            return cls._of_flows(_overlaid(result))
        if not isinstance(result, Analysis):
            return cls._of_flows(result.main_flows)
        is_compared = result.has_groups or (result.is_bulk and len(result.main_flows) > 1)
        drawn = [*result.main_flows, *(_overlaid(result.sharing) if is_compared else ())]
        return cls(summary.names_in(result), cls._of_flows(drawn).colours)

    @classmethod
    def _of_flows(cls, flows: Sequence[Flow]) -> Self:
        ids = dict.fromkeys(flow.id for flow in flows)
        return cls(summary.flow_names(flows), dict(zip(ids, palette.SERIES, strict=False)))

    def name(self, flow: int) -> str:
        return self.names.get(flow, f"#{flow}")

    def colour(self, flow: int) -> str:
        return self.colours.get(flow, palette.GREY)


def _overlaid(sharing: Sharing) -> list[Flow]:
    ids = {curve.flow for curve in sharing.overlays}
    return sorted((flow for flow in sharing.flows if flow.id in ids), key=lambda flow: flow.id)
