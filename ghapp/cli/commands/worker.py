"""`planpost worker`"""

import click


@click.command("worker")
def command() -> None:
    """Run jobs, beside `planpost serve --web-only` on the same database."""
    from ghapp.server import isolation, logs, startup
    from ghapp.server.jobs.worker import Worker
    from ghapp.server.settings import load_settings

    settings = load_settings()
    isolation.check(settings)
    logs.configure()
    startup.prepare(settings)
    Worker(settings).run()
