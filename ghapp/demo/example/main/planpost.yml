engine: opentofu
apply:
  approvals: 1
