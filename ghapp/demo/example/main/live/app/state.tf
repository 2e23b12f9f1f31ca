terraform {
  backend "local" {
    path = "STATES/app.tfstate"
  }
}

data "terraform_remote_state" "database" {
  backend = "local"
  config  = { path = "STATES/database.tfstate" }
}
