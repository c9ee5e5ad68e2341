import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and options.

    \b
    Examples:
      eval "$(pathlens completion bash)"
      pathlens completion fish > ~/.config/fish/completions/pathlens.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(
        completer(context.find_root().command, {}, "pathlens", "_PATHLENS_COMPLETE").source()
    )
