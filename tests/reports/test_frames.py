"""Results as data frames, and as tables in a notebook."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pathlens


@pytest.fixture(scope="module")
def trace(samples):
    with pathlens.load(samples / "mptcp-handover.pcap.zst") as trace:
        yield trace


def cells(result):
    page = ElementTree.fromstring(result._repr_html_())
    return [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]


def test_a_listing_has_the_keys_and_values_of_its_json(trace):
    listing = trace.flows()
    expected = pd.json_normalize(json.loads(listing.to_json())["flows"]).dropna(axis=1)
    for frame in listing.to_pandas(), listing.to_polars():
        for name in ("id", "dst", "lost_segments", "sack", "limit_shares.congestion"):
            assert list(frame[name]) == list(expected[name])


def test_unknown_is_null_and_types_do_not_depend_on_the_rows(trace):
    listing = trace.flows()
    for rows in listing, replace(listing, flows=[]):
        assert rows.to_pandas().ssrc.dtype == "Int64"
        assert rows.to_polars().schema["ssrc"] == pl.Int64
    assert listing.to_pandas().ssrc.isna().all()
    assert listing.to_polars()["ssrc"].null_count() == 2


def test_a_nested_listing_names_its_parent(trace):
    sharing = trace.detect(tests=())
    assert sharing.to_polars().select("flows", "cost.advice").row(0) == ([1, 2], "split")
    stretches = sharing.to_pandas("pairs.stretches")
    assert list(stretches.verdict) == ["shared", "false-shared"]
    assert list(stretches["pairs.index"]) == [0, 0]
    with pytest.raises(pathlens.UsageError, match="pairs, groups"):
        sharing.to_pandas("verdicts")


def test_series_become_columns(trace):
    series = trace.series(2)
    assert series.to_pandas().lost.sum() == len(trace.losses(2).to_polars()) == 76
    assert series.to_polars()["rtt_ms"].null_count() == np.isnan(series.rtt_ms).sum()
    assert list(trace.limits(2).to_pandas()) == ["start_s", "end_s", "limit"]
    assert cells(series)[0][:2] == ["time_s", "frame"]


def test_ranges_get_two_columns(trace):
    fitted = trace.fit(losses="all", model="bernoulli")
    row = fitted.to_polars().row(0, named=True)
    assert (row["loss_rate_range.low"], row["loss_rate_range.high"]) == fitted.paths[
        0
    ].loss_rate_range


def test_a_notebook_gets_real_tables_in_which_text_stays_text(trace):
    sharing = trace.detect(tests=())
    odd = replace(sharing.flows[0], src="<script>alert(1)</script>")
    rows = cells(replace(sharing, flows=(odd, *sharing.flows[1:])))
    assert rows[0][:2] == ["Flow", "Route"]
    assert rows[1][1].startswith(odd.src)
    assert ["Group 1", "flow 1 has its own bottleneck"] in rows


def test_a_listing_gives_the_same_tables_before_and_after_its_flows_are_looked_at(samples):
    with pathlens.load(samples / "rtp-calls.pcap.zst") as trace:
        listing = trace.flows()
    tables = listing.to_pandas(), listing.to_polars(), listing.to_json()
    assert all(isinstance(flow, pathlens.Flow) for flow in listing)
    assert listing.to_pandas().equals(tables[0])
    assert listing.to_polars().equals(tables[1])
    assert listing.to_json() == tables[2]
    listing.flows.reverse()
    assert list(listing.to_pandas().id) == list(tables[0].id)[::-1]


def test_one_call_answers_for_many_flows_in_the_order_given(samples):
    with pathlens.load(samples / "false-sharing.pcap.zst") as trace:
        flows = trace.flows().flows[::-1]
        assert [series.flow for series in trace.series_of(flows)] == flows
        lost = [len(losses.time_s) for losses in trace.losses_of(flow.id for flow in flows)]
        assert lost == [flow.lost_segments for flow in flows]
        assert trace.limits_of(flows) == [trace.limits(flow) for flow in flows]
        with pytest.raises(pathlens.UsageError, match="no flow 99"):
            trace.series_of([1, 99])
