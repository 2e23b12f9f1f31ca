from tests.support.world import data


def test_damaged_clone_is_rebuilt(world):
    repo = world.start()
    pull = world.approved(world.root("app", data("a")))
    world.settle()
    clone = world.door.data_dir / "clones" / str(repo.id)
    loose = clone / "objects" / pull.head[:2] / pull.head[2:]
    loose.unlink()
    loose.touch()
    world.merge(pull)
    assert world.values("app") == {"a": "v1"}
    assert not loose.exists() or loose.stat().st_size
