engine: opentofu
hooks:
  after_plan:
    # The plan's JSON arrives on standard input. A denial fails the plan, and is checked again before an apply.
    - run: [conftest, test, --no-color, --parser, json, --policy, policy, "-"]
      timeout: 2m
