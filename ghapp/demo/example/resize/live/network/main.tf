resource "terraform_data" "vpc" {
  input = { cidr = "10.0.0.0/16" }
}

resource "terraform_data" "subnet" {
  for_each = { a = "10.0.1.0/24", b = "10.0.2.0/24", c = "10.0.3.0/24" }
  input    = { cidr = each.value }
}

output "cidr" {
  value = terraform_data.vpc.output.cidr
}

output "backup_subnet" {
  value = terraform_data.subnet["c"].id
}
