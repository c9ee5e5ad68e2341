import click

from pathlens.cli.options import Request, answer, json_option, request_options


@click.command("flows")
@request_options
@json_option
def command(request: Request, as_json: bool) -> None:
    """List each flow's loss, reordering, delay and limit.

    \b
    Examples:
      pathlens flows transfer.pcap
      pathlens flows sender.pcap receiver.pcap
    """
    from pathlens.features import describe_capture

    with request.open(totals_only=True) as traffic:
        result = {"capture": describe_capture(traffic), "flows": traffic.flows}
    answer(result, lambda: str(result), as_json=as_json)
