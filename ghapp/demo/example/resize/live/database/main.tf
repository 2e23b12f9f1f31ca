resource "terraform_data" "orders" {
  input = {
    size       = "large"
    backups    = 30
    backup_in  = data.terraform_remote_state.network.outputs.backup_subnet
    allow_from = data.terraform_remote_state.network.outputs.cidr
  }

  lifecycle {
    prevent_destroy = true
  }
}

output "host" {
  value = "orders-large.internal"
}
