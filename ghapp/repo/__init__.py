"""Git, planpost.yml, HCL facts, components, their inputs and their order."""
