terraform {
  backend "local" {
    path = "STATES/network.tfstate"
  }
}
