resource "terraform_data" "web" {
  input            = { database = data.terraform_remote_state.database.outputs.host }
  triggers_replace = "shop:1.4.0"
}

resource "terraform_data" "old_cache" {
  input = { size = "small" }
}
