import pytest

from ghapp.engine.install import find_engine
from ghapp.model.errors import PlanpostError


def test_version_that_nobody_has_is_not_said_to_be_installing():
    said = []
    with pytest.raises(PlanpostError, match="neither installed nor on conda-forge"):
        find_engine("opentofu", [">= 99"], said.append)
    assert said == []
