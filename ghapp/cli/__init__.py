"""The `planpost` command."""

from importlib import import_module
from typing import Any

import click

from ghapp.model.errors import PlanpostError

COMMANDS = (
    "demo",
    "init",
    "summary",
    "affected",
    "plan",
    "apply",
    "destroy",
    "output",
    "migrate-state",
    "drift",
    "setup",
    "serve",
    "worker",
    "doctor",
    "import-atlantis",
    "unseal",
)


class Commands(click.Group):
    """Imports only the command that runs, so that `summary` never pays for the server's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"ghapp.cli.commands.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlanpostError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands)
@click.version_option(package_name="planpost")
def main() -> None:
    """Plan, summarise and apply Terraform or OpenTofu components."""


# Exit status 2 means "there are changes", so a mistyped option must not return it.
click.UsageError.exit_code = 1
