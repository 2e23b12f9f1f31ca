# Made from ../action.yml by `python -m tests.action.enterprise_server`.
name: Planpost
description: Plan, summarise and apply the Terraform or OpenTofu components that a pull request affects
branding:
  icon: git-pull-request
  color: purple

inputs:
  mode:
    description: plan, or apply in the job that has the credentials to apply.
    default: plan
  secret:
    description: At least 32 random characters, which seal what Planpost remembers. Without it nothing is applied.
    default: ""
  token:
    description: The token for GitHub.
    default: ${{ github.token }}
  teams-token:
    description: A token that can read the organisation's members, for apply.teams. It is used for nothing else.
    default: ""
  login:
    description: The account that the token writes as.
    default: github-actions[bot]
  plans:
    description: Globs of plan JSON files, one a line. With this, Planpost only summarises them.
    default: ""
  name:
    description: With plans, tells this comment from others of the same workflow, job and globs.
    default: ${{ toJSON(matrix) }}
  values:
    description: With plans, what is shown - committed, public, private or all. By default, public or private, as the repository is.
    default: ""
  protect:
    description: With plans, globs of addresses to treat as protected, one a line.
    default: ""
  config:
    description: With plans, the directory of the code that was planned, which is read for prevent_destroy.
    default: ""

outputs:
  apply-needed:
    description: true when the apply job has work to do.
    value: ${{ steps.planpost.outputs.apply-needed }}
  has-changes:
    description: true when any component's plan has changes, or waits for another's.
    value: ${{ steps.planpost.outputs.has-changes }}
  has-protected:
    description: true when a plan would delete, replace or forget a protected resource.
    value: ${{ steps.planpost.outputs.has-protected }}
  add:
    description: How many resources the plans add.
    value: ${{ steps.planpost.outputs.add }}
  change:
    description: How many they change.
    value: ${{ steps.planpost.outputs.change }}
  destroy:
    description: How many they destroy.
    value: ${{ steps.planpost.outputs.destroy }}
  matrix:
    description: The affected components as a JSON list, each with name, path and status.
    value: ${{ steps.planpost.outputs.matrix }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.planpost.outputs.report }}

runs:
  using: composite
  steps:
    - id: install
      name: Install Planpost
      shell: bash
      env:
        PLANPOST_SOURCE: ${{ github.action_path }}/..
      run: |
        export PLANPOST_CACHE_DIR="${PLANPOST_CACHE_DIR:-$HOME/.cache/planpost}"
        python=$(python3 -I "$PLANPOST_SOURCE/ghapp/action/install.py")
        {
          echo "python=$python"
          echo "cache=$PLANPOST_CACHE_DIR"
          echo "directory=$(mktemp -d "$RUNNER_TEMP/planpost.XXXXXX")"
        } >> "$GITHUB_OUTPUT"

    - id: planpost
      name: Run Planpost
      shell: bash
      env:
        PLANPOST_PYTHON: ${{ steps.install.outputs.python }}
        PLANPOST_CACHE_DIR: ${{ steps.install.outputs.cache }}
        PLANPOST_DIRECTORY: ${{ steps.install.outputs.directory }}
        PLANPOST_TOKEN: ${{ inputs.token }}
        PLANPOST_TEAMS_TOKEN: ${{ inputs.teams-token }}
        PLANPOST_SECRET: ${{ inputs.secret }}
        PLANPOST_INPUT_MODE: ${{ inputs.mode }}
        PLANPOST_INPUT_LOGIN: ${{ inputs.login }}
        PLANPOST_INPUT_PLANS: ${{ inputs.plans }}
        PLANPOST_INPUT_NAME: ${{ inputs.name }}
        PLANPOST_INPUT_VALUES: ${{ inputs.values }}
        PLANPOST_INPUT_PROTECT: ${{ inputs.protect }}
        PLANPOST_INPUT_CONFIG: ${{ inputs.config }}
      # With exec, no shell stays behind with the credentials, and a cancellation reaches Planpost itself.
      run: |
        export -n PLANPOST_TOKEN PLANPOST_TEAMS_TOKEN PLANPOST_SECRET
        exec "$PLANPOST_PYTHON" -I -X utf8 -m ghapp.action < <(printf '%s %s\n%s' "${PLANPOST_TOKEN//[[:space:]]/}" "${PLANPOST_TEAMS_TOKEN//[[:space:]]/}" "$PLANPOST_SECRET")

    - id: rescue
      name: Look for rescued state
      if: always() && steps.install.outputs.directory
      shell: bash
      env:
        PLANPOST_DIRECTORY: ${{ steps.install.outputs.directory }}
      run: |
        if [ -d "$PLANPOST_DIRECTORY/rescued" ]; then
          echo "artifact=planpost-rescued-${PLANPOST_DIRECTORY##*.}" >> "$GITHUB_OUTPUT"
        fi

    - name: Keep rescued state
      if: always() && steps.rescue.outputs.artifact
      uses: actions/upload-artifact@v3
      with:
        name: ${{ steps.rescue.outputs.artifact }}
        path: ${{ steps.install.outputs.directory }}/rescued
        if-no-files-found: error
