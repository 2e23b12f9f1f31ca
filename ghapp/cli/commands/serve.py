"""`planpost serve`"""

import click


@click.command("serve")
@click.option("--web-only", is_flag=True, help="Answer webhooks and pages, and leave the jobs to `planpost worker`.")
def command(web_only: bool) -> None:
    """Run the GitHub App: gunicorn and a worker."""
    from ghapp.server.serving import serve
    from ghapp.server.settings import load_settings

    serve(load_settings(), web_only=web_only)
