variable "replicas" {
  type    = number
  default = 2
}

resource "terraform_data" "service" {
  input = { replicas = var.replicas }
}
