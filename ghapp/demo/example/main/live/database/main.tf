resource "terraform_data" "orders" {
  input = {
    size       = "small"
    backups    = 7
    allow_from = data.terraform_remote_state.network.outputs.cidr
  }

  lifecycle {
    prevent_destroy = true
  }
}

output "host" {
  value = "orders.internal"
}
