"""`planpost demo`"""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click


@click.command("demo")
@click.option("--keep", is_flag=True, help="Keep serving afterwards, to look at the pull requests and the pages.")
def command(keep: bool) -> None:
    """Show the whole loop on a local example. It needs no GitHub account and no cloud."""
    from rich.console import Console
    from rich.markdown import Markdown

    from ghapp.demo.story import running

    console = Console()

    def say(text: str) -> None:
        console.print(f"\n{text}\n", style="bold cyan", markup=False, highlight=False)

    def show(markdown: str) -> None:
        if console.is_terminal:
            console.print(Markdown(markdown))
        else:
            click.echo(markdown)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the server is stopped on the way out
    with (
        TemporaryDirectory(prefix="planpost-demo-") as directory,
        running(Path(directory).resolve(), say, show) as demo,
    ):
        demo.tell()
        if keep:
            pages = f"{demo.server.url}/repos/{demo.repository.full_name}"
            say(f"Pull request: {demo.repository.url}/pull/1\nPages: {pages} (sign in as `reviewer`)\nCtrl-C stops.")
            with suppress(KeyboardInterrupt):
                signal.pause()
