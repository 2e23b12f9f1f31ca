"""How finding the affected components grows with a repository: python -m benchmarks.affected"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from ghapp.repo.discovery.affected import affected
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.repository import Git
from ghapp.repo.hcl import facts as hcl
from tests.support.repos import Repo

SIZES = (200, 2000)
ROOTS_PER_MODULE = 10

BACKEND = """\
terraform {{
  required_version = ">= 1.6"
  backend "s3" {{
    bucket = "states"
    key    = "{size}/{index}.tfstate"
  }}
}}
"""
MAIN = """\
variable "name" {{}}

data "terraform_remote_state" "upstream" {{
  backend = "s3"
  config  = {{ bucket = "states", key = "{size}/{upstream}.tfstate" }}
}}

module "main" {{
  source = "../../modules/m{module}"
  name   = "${{var.name}}-{index}"
  policy = templatefile("${{path.module}}/policy.json", {{ name = var.name }})
}}
"""
RESOURCE = """\
resource "aws_s3_bucket" "b{size}_{index}_{number}" {{
  bucket = "${{var.name}}-{number}"
  tags   = {{ team = "platform", index = {index} }}
  lifecycle {{
    prevent_destroy = true
  }}
}}
"""


def monorepo(size: int) -> dict[str, str]:
    """No two files are alike, so nothing is saved by recognising a blob."""

    def resources(index: int) -> str:
        return "".join(RESOURCE.format(size=size, index=index, number=number) for number in range(5))

    files = {f"modules/m{index}/main.tf": resources(size + index) for index in range(size // ROOTS_PER_MODULE)}
    for index in range(size):
        fields = {"size": size, "index": index, "upstream": index // 2, "module": index // ROOTS_PER_MODULE}
        files |= {
            f"live/r{index}/backend.tf": BACKEND.format(**fields),
            f"live/r{index}/main.tf": MAIN.format(**fields),
            f"live/r{index}/buckets.tf": resources(index),
            f"live/r{index}/terraform.tfvars": f'name = "r{size}-{index}"\n',
            f"live/r{index}/policy.json": f'{{"id": "{size}-{index}"}}\n',
        }
    return files


def compare(git: Git, head: str) -> float:
    start = time.perf_counter()
    found = affected(survey(git.tree(f"{head}~")), survey(git.tree(head)))
    assert len(found) == ROOTS_PER_MODULE
    return time.perf_counter() - start


def measure(size: int, directory: Path) -> dict[str, float]:
    files = monorepo(size)
    repo = Repo(directory, files)
    pushes = [repo.commit({f"modules/m{index}/main.tf": f"# {size} {index}\n"}) for index in (3, 4)]
    with patch.object(hcl, "parse_hcl", wraps=hcl.parse_hcl) as parse:
        first, again = (compare(Git(directory), head) for head in pushes)
    start = time.perf_counter()
    command = [sys.executable, "-m", "ghapp", "affected", "--base", "HEAD~"]
    subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
    return {
        "planpost affected --base, s": time.perf_counter() - start,
        "in process, nothing cached, s": first,
        "in process, the next push, s": again,
        "parses for each HCL file": parse.call_count
        / (sum(not path.endswith(".json") for path in files) + len(pushes)),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (measure(size, Path(scratch, str(size))) for size in SIZES)
    print(f"{'roots':32}{SIZES[0]:>8}{SIZES[1]:>8}{'ratio':>8}")
    for label in small:
        print(f"{label:32}{small[label]:8.2f}{large[label]:8.2f}{large[label] / small[label]:8.1f}")


if __name__ == "__main__":
    main()
