"""Short ways to write configuration."""

THING = 'resource "terraform_data" "thing" {}\n'


def s3(key, bucket="states"):
    return f'terraform {{\n  backend "s3" {{\n    bucket = "{bucket}"\n    key = "{key}"\n  }}\n}}\n'


def call(name, source, arguments=""):
    return f'module "{name}" {{\n  source = "{source}"\n  {arguments}\n}}\n'


def reads(key, name="up", bucket='"states"', arguments=""):
    return (
        f'data "terraform_remote_state" "{name}" {{\n  backend = "s3"\n  {arguments}\n'
        f'  config = {{ bucket = {bucket}, key = "{key}" }}\n}}\n'
    )


def protected(name, value="true"):
    return f'resource "terraform_data" "{name}" {{\n  lifecycle {{\n    prevent_destroy = {value}\n  }}\n}}\n'


def names(components):
    return [each.name for each in components]


def problems(found):
    return {each.name: each.problem.code for each in found.components if each.problem}
