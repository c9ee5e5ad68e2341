"""The verdicts and models that are saved beside the flows."""

from collections.abc import Mapping, Sequence

from pathlens.store.database import Row, Store

#: By table.
SavedRows = Mapping[str, Sequence[Row]]

_PAIR_TABLES = ("sharing", "sharing_stretches")


def save(store: Store, rows: SavedRows) -> None:
    """They replace the verdicts on the same pairs, and the models of any of the same flows."""
    pairs = [(row["flow_id"], row["other_flow_id"]) for row in rows.get("sharing", ())]
    modelled = [row["flow_id"] for row in rows.get("model_flows", ())]
    with store.transaction():
        forget_saved(store, "SELECT flow_id FROM replacements")
        _forget_models(store, "SELECT unnest(?::UINTEGER[])", [modelled])
        for table in _PAIR_TABLES:
            store.execute(
                f"""DELETE FROM {table}
                WHERE [flow_id, other_flow_id] IN (SELECT unnest(?::UINTEGER[][]))""",
                [pairs],
            )
        for table, own in rows.items():
            if own:
                columns = ", ".join(f"unnest(${name}) AS {name}" for name in own[0])
                values = {name: [row[name] for row in own] for name in own[0]}
                store.execute(f"INSERT INTO {table} BY NAME SELECT {columns}", values)


def forget_saved(store: Store, flow_ids: str) -> None:
    """All that rests on any of the flows that this query lists."""
    for table in _PAIR_TABLES:
        store.execute(
            f"DELETE FROM {table} WHERE flow_id IN ({flow_ids}) OR other_flow_id IN ({flow_ids})"
        )
    _forget_models(store, flow_ids)


def _forget_models(store: Store, flow_ids: str, parameters: Sequence[object] = ()) -> None:
    models = f"SELECT model_id FROM model_flows WHERE flow_id IN ({flow_ids})"
    for table, key in ("bursts", "model_id"), ("models", "id"), ("model_flows", "model_id"):
        store.execute(f"DELETE FROM {table} WHERE {key} IN ({models})", parameters)
