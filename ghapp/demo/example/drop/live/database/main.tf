output "host" {
  value = "orders.internal"
}
