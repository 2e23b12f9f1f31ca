resource "terraform_data" "orders" {
  input = {
    size       = "large"
    backups    = 30
    allow_from = data.terraform_remote_state.network.outputs.cidr
  }

  lifecycle {
    prevent_destroy = true
  }
}

output "host" {
  value = "orders.internal"
}
