"""Sharing verdicts and loss models as rows, beside the flows that they are about."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pathlens.detect import Pair, Sharing, Stretch
from pathlens.errors import UsageError
from pathlens.fit import FitResult, PathFit
from pathlens.store import Dataset, Row, Store, is_dataset, queries, saved

Saveable = Sharing | FitResult


def save_results(path: Path, results: Sequence[Saveable]) -> None:
    """Into the store or dataset that they came from, which must not be open."""
    Store.open(path).close()
    with Dataset.updating(path) if is_dataset(path) else Store.open_for_writing(path) as store:
        for result in results:
            _check_origin(store, result)
        for result in results:
            rows = _verdicts(result) if isinstance(result, Sharing) else _models(store, result)
            saved.save(store, rows)
        if isinstance(store, Dataset):
            store.publish()


def _check_origin(store: Store, result: Saveable) -> None:
    if not isinstance(result, Saveable):
        raise UsageError("Only what detect() and fit() return can be saved.")
    ours = {(flow.id, flow.src_port, flow.dst_port) for flow in result.flows}
    among = queries.among("id", [id for id, *_ in ours])
    query = f"SELECT id, src_port, dst_port FROM flows WHERE {among}"
    starts_ns = {each.first_ns or 0 for each in queries.capture_sets(store).values()}
    if ours != set(store.execute(query)) or (result.origin_ns not in {*starts_ns, 0}):
        raise UsageError(
            "$path does not hold these flows, and is untouched. Ask the store itself, "
            "and save that answer.",
            path=store.path,
        )


def _verdicts(sharing: Sharing) -> saved.SavedRows:
    def row(pair: Pair, found: Pair | Stretch) -> Row:
        own = {name: vars(found)[name] for name in ("verdict", "kind", "confidence", "evidence")}
        return {"flow_id": pair.flows[0], "other_flow_id": pair.flows[1], **own}

    def stretches(pair: Pair) -> Iterator[Row]:
        for stretch in pair.stretches:
            yield row(pair, stretch) | _span(sharing, stretch.from_s, stretch.until_s)
        if pair.span_s and not pair.stretches:
            yield row(pair, pair) | _span(sharing, *pair.span_s)

    return {
        "sharing": [
            row(pair, pair) | {"fair_queued": pair.fair_queued, "rtt_ratio": pair.rtt_ratio}
            for pair in sharing.pairs
        ],
        "sharing_stretches": [each for pair in sharing.pairs for each in stretches(pair)],
    }


def _models(store: Store, result: FitResult) -> saved.SavedRows:
    return {
        "models": [_model(store, path) for path in result.paths],
        "model_flows": [
            {"model_id": path.flows[0], "flow_id": flow}
            for path in result.paths
            for flow in path.flows
        ],
        "bursts": [
            {"model_id": path.flows[0], **_span(result, burst.from_s, burst.until_s)}
            | {name: vars(burst)[name] for name in ("packets", "lost_packets", "probability")}
            for path in result.paths
            for burst in path.bursts
        ],
    }


def _model(store: Store, path: PathFit) -> Row:
    # An anonymous fit knows its hosts only by their pseudonyms.
    (first,) = store.rows("SELECT id, src, dst FROM flows WHERE id = ?", [path.flows[0]])
    low, high = path.loss_rate_range or (None, None)
    same = "losses", "packets", "lost_packets", "loss_rate", "process", "kind", "stationary"
    file, share = path.model_file(), path.burst_loss_probability
    return {
        **first,
        **{name: vars(path)[name] for name in same},
        "base_rtt_ns": path.base_rtt_ms and round(1e6 * path.base_rtt_ms),
        "loss_rate_low": low,
        "loss_rate_high": high,
        "withheld": path.withheld and path.withheld.reason,
        "burst_interval_ns": path.burst_interval_s and round(1e9 * path.burst_interval_s.value),
        "burst_length_ns": path.burst_length_s and round(1e9 * path.burst_length_s.value),
        "burst_loss_probability": share and share.value,
        "acceptable": path.goodness and path.goodness.acceptable,
        "model_file": file and file.to_json(),
    }


def _span(result: Saveable, from_s: float, until_s: float) -> Row:
    start_ns, end_ns = (result.origin_ns + round(1e9 * it) for it in (from_s, until_s))
    return {"start_ns": start_ns, "end_ns": end_ns}
