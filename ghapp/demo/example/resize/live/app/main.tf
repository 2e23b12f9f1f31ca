resource "terraform_data" "web" {
  input            = { database = data.terraform_remote_state.database.outputs.host }
  triggers_replace = "shop:1.5.0"
}
