output "host" {
  value = "orders-large.internal"
}
