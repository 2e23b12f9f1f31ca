package main

deny contains message if {
	some resource in input.resource_changes
	resource.type == "terraform_data"
	resource.change.after.input.replicas < 2
	message := sprintf("%s needs at least two replicas", [resource.address])
}
