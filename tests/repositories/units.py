"""Short ways to write Terragrunt's files."""

import json

INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'
THING = """\
variable "value" { default = "unset" }
resource "terraform_data" "thing" {
  input = var.value
}
output "known" { value = var.value }
output "id" { value = terraform_data.thing.id }
"""


def root(states="${get_repo_root()}/.states", more=""):
    return f"""\
remote_state {{
  backend  = "local"
  config   = {{ path = "{states}/${{basename(path_relative_to_include())}}.tfstate" }}
  generate = {{ path = "backend.tf", if_exists = "overwrite" }}
}}
{more}"""


def unit(value='"one"', *more, source="../../modules//thing", inside=""):
    return f'{INCLUDE}terraform {{\n  source = "{source}"\n{inside}}}\ninputs = {{ value = {value} }}\n' + "\n".join(
        more
    )


def dependency(name, *settings, mock=True):
    mocks = ['mock_outputs = { known = "mock-value", id = "mock-id" }'] if mock else []
    return f'dependency "{name}" {{\n  config_path = "../{name}"\n' + "\n".join([*mocks, *settings, "}\n"])


def hook(kind, command, script):
    return f'{kind}_hook "{command}" {{\n commands = ["{command}"]\n execute = {json.dumps(["sh", "-c", script])}\n}}\n'


def extra_arguments(*words):
    return f'extra_arguments "more" {{\n commands = ["plan"]\n arguments = {json.dumps(words)}\n}}\n'


def generate(code):
    return f'generate "more" {{\n path = "more.tf"\n if_exists = "overwrite"\n contents = <<EOF\n{code}\nEOF\n}}\n'
