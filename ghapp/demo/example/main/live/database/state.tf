terraform {
  backend "local" {
    path = "STATES/database.tfstate"
  }
}

data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "STATES/network.tfstate" }
}
