"""`planpost unseal`"""

import os
from pathlib import Path

import click

from ghapp.model.errors import PlanpostError


@click.command("unseal")
@click.argument("rescued")
def command(rescued: str) -> None:
    """Write a rescued state to standard output.

    RESCUED is the file from the Action's artifact, with the workflow's secret in PLANPOST_SECRET.
    On the App's server, it is the number that the comment gives.
    """
    on_server = rescued.isascii() and rescued.isdecimal() and not Path(rescued).exists()
    click.echo(_from_store(rescued) if on_server else _from_file(Path(rescued)), nl=False)


def _from_store(rescue: str) -> bytes:
    from ghapp.server.settings import load_settings
    from ghapp.server.startup import open_database

    if len(rescue) > 9:
        raise PlanpostError(f"This database has no rescued state {rescue}.")
    return open_database(load_settings()).rescued_state(int(rescue))


def _from_file(path: Path) -> bytes:
    from ghapp.store.sealing import Sealer

    try:
        place, _, sealed = path.read_bytes().partition(b"\n")
    except OSError as error:
        raise PlanpostError(f"{path} cannot be read: {error.strerror}.") from None
    if place.startswith(b"PK"):
        raise PlanpostError(f"{path} is the whole artifact. Unzip it, and name the .sealed file inside.")
    secret = os.environ.get("PLANPOST_SECRET", "").strip()
    if not secret:
        raise PlanpostError("Set PLANPOST_SECRET to the secret that the workflow gives the Action.")
    return Sealer(secret).open(sealed, place.decode(errors="replace"), bytes)
