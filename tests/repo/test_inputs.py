import pytest

from tests.repo.trees import call
from tests.support.repos import Link

FILES = {
    "app/README.md": "",
    "app/run.sh": "",
    "app/unused.tfvars": "",
    "app/terraform.tfstate": "",
    "app/src/main.py": "",
    "app/conf/dev.yaml": "",
    "app/conf/prod.yaml": "",
    "site/README.md": "",
    "site/css/a.css": "",
    "shared/policy.json": "",
    "shared/outer.tpl": '${file("../shared/policy.json")}',
}
CONF = {"app/conf/dev.yaml", "app/conf/prod.yaml"}
SITE = {"site/README.md", "site/css/a.css"}


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ('a = "src"', set()),
        ('description = "See README.md and ./src"', set()),
        ('a = 1 # file("run.sh")', set()),
        ('a = file("/etc/hostname")', set()),
        ('a = fileexists("../../elsewhere")', set()),
        ('a = file("run.sh")', {"app/run.sh"}),
        ('a = filebase64sha256("${path.root}/../shared/policy.json")', {"shared/policy.json"}),
        ('a = file(abspath("${local.top}/shared/policy.json"))', {"shared/policy.json"}),
        ('a = file("${dirname(path.cwd)}/shared/policy.json")', {"shared/policy.json"}),
        (
            'a = file("${var.outside}/policy.json")',
            {"shared/policy.json", "shared/outer.tpl", "app/run.sh", "app/unused.tfvars", "app/src/main.py", *CONF},
        ),
        ('a = templatefile("../shared/outer.tpl", {})', {"shared/outer.tpl", "shared/policy.json"}),
        ('a = yamldecode(file("${path.module}/conf/${var.env}.yaml"))', CONF),
        ('a = file(format("%s/conf/%s.yaml", path.module, each.key))', CONF),
        ('a = file(var.env == "x" ? "run.sh" : "conf/dev.yaml")', {"app/run.sh", "app/conf/dev.yaml"}),
        ('a = [for f in fileset("${path.module}/..", "site/**") : f]', SITE),
        ('a = "%{ if true }${file("run.sh")}%{ endif }"', {"app/run.sh"}),
        ('provisioner "local-exec" { command = "bash ${path.module}/run.sh --fast" }', {"app/run.sh"}),
        ('program = ["python3", "src/main.py"]', {"app/src/main.py"}),
        ('source_dir = "src"', {"app/src/main.py"}),
        ('chart = "${local.top}/site"', SITE),
    ],
)
def test_files_that_a_root_reads(look, argument, expected):
    main = (
        'variable "env" { default = "dev" }\nvariable "outside" { default = "../shared" }\n'
        f'locals {{ top = "${{path.module}}/.." }}\nresource "x" "y" {{\n  {argument}\n}}\n'
    )
    component = look(FILES | {"app/main.tf": main}).named("app")
    assert set(component.inputs) == {"app/main.tf", *expected}
    assert component.problem is None


def test_paths_in_a_module_start_from_the_module_or_the_root_as_written(look):
    found = look(
        {
            "app/main.tf": call("m", "../lib/m", 'directory = "${path.module}/data"'),
            "app/plain.txt": "",
            "app/data/given.txt": "",
            "app/data/other.txt": "",
            "lib/m/main.tf": 'locals { a = [file("${path.module}/own.txt"), file("plain.txt")] }',
            "lib/m/more.tf": 'locals { b = file("${var.directory}/given.txt") }',
            "lib/m/own.txt": "",
            "lib/m/plain.txt": "",
        }
    )
    assert found.named("app").inputs == (
        "app/data/given.txt",
        "app/main.tf",
        "app/plain.txt",
        "lib/m/main.tf",
        "lib/m/more.tf",
        "lib/m/own.txt",
    )


def test_links_and_their_targets_are_both_inputs(look):
    files = {
        "app/main.tf": call("m", "./m"),
        "app/m": Link("../modules/v2"),
        "app/a.auto.tfvars": Link("../common.tfvars"),
        "app/.terraform.lock.hcl": "",
        "app/terraform.tfvars.json": "{}",
        "common.tfvars": "",
        "modules/v2/main.tf": call("n", "../n"),
        "modules/n/main.tf": "",
    }
    assert set(look(files | {"modules/v1/main.tf": ""}).named("app").inputs) == set(files)


def test_configured_inputs(look):
    config = 'components: [{path: app, inputs: ["site", "**/prod.yaml", "missing/**"]}]'
    found = look(FILES | {"app/main.tf": "", "planpost.yml": config})
    assert set(found.named("app").inputs) == {"app/main.tf", "app/conf/prod.yaml", *SITE}


@pytest.mark.parametrize("name", ["locals.tf", "terraform.tfvars"])
def test_directories_that_reach_a_provider_by_an_untraceable_way_are_inputs(look, name):
    jobs = 'jobs = { web = { code = "../site" }, top = { code = "../" } }'
    files = {
        f"app/{name}": f"locals {{ {jobs} }}" if name == "locals.tf" else jobs,
        "app/main.tf": 'data "archive_file" "zip" { source_dir = each.value.code }',
    }
    assert set(look(FILES | files).named("app").inputs) == {*files, *SITE}
