# For GitHub Enterprise Server, which has no `queue: max` and only v3 of upload-artifact.
name: Planpost

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited]
  # A merge must run the default branch's copy of this file, or the environment would not admit it.
  pull_request_target:
    types: [closed]
  pull_request_review:
    types: [submitted, dismissed]
  issue_comment:
    types: [created, edited]
  merge_group:
  schedule:
    - cron: "17 5 * * *"

permissions:
  contents: read
  actions: read
  checks: read
  statuses: write
  issues: write
  pull-requests: write
  id-token: write

# One run at a time for each pull request. A newer run takes a waiting one's place,
# so those that will be skipped wait apart.
concurrency:
  group: >-
    planpost-${{ github.event.pull_request.number || github.event.issue.number || github.ref }}-${{ ((github.event_name != 'issue_comment' || (github.event.issue.pull_request && (contains(github.event.comment.body, '/') || contains(github.event.comment.body, 'atlantis') || github.event.action == 'edited'))) && (github.event.action != 'edited' || github.event.changes.base || github.event.comment.user.type == 'Bot') && (github.event_name != 'pull_request_review' || github.event.pull_request.state == 'open')) && 'work' || github.run_id }}

jobs:
  plan:
    if: >-
      (github.event_name != 'issue_comment' || (github.event.issue.pull_request && (contains(github.event.comment.body, '/') || contains(github.event.comment.body, 'atlantis') || github.event.action == 'edited')))
      && (github.event.action != 'edited' || github.event.changes.base || github.event.comment.user.type == 'Bot')
      && (github.event_name != 'pull_request_review' || github.event.pull_request.state == 'open')
    runs-on: [self-hosted, planpost-plan]
    outputs:
      apply-needed: ${{ steps.planpost.outputs.apply-needed }}
    steps:
      # Not after a comment: that run plans a pull request's code, but would save to the default branch's cache.
      - uses: actions/cache@v5
        if: github.event_name == 'pull_request' || github.event_name == 'schedule'
        with:
          path: ~/.cache/planpost
          key: planpost-${{ runner.os }}-${{ github.event.number || github.run_id }}
          restore-keys: planpost-${{ runner.os }}-
      - uses: aws-actions/configure-aws-credentials@v6
        if: ${{ github.event_name == 'pull_request_target' || !github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository }}
        with:
          role-to-assume: ${{ vars.PLAN_ROLE }} # read-only
          aws-region: ${{ vars.AWS_REGION }}
      - id: planpost
        uses: OWNER/planpost/enterprise-server@v0.1.0
        with:
          secret: ${{ secrets.PLANPOST_SECRET }}

  apply:
    needs: plan
    if: needs.plan.outputs.apply-needed == 'true'
    # Give exactly one runner this label, since holds depend on one apply at a time.
    runs-on: [self-hosted, planpost-apply]
    environment: production
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.APPLY_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - uses: OWNER/planpost/enterprise-server@v0.1.0
        with:
          mode: apply
          secret: ${{ secrets.PLANPOST_SECRET }}
