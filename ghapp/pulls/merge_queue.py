"""The checks that a merge queue waits for. The merge that follows is applied like any other."""

from ghapp.execute.planning import plan_all
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.model.pulls import Check, Pull
from ghapp.model.report import Report
from ghapp.pulls import code as codes
from ghapp.pulls.bench import Bench
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import Record
from ghapp.pulls.scope import scope
from ghapp.pulls.view import APPLY_CHECK, plan_check

EXTERNAL_ID = "merge-group"


def check_merge_group(desk: Desk, branch: str, base: str, head: str) -> Report:
    default = desk.hub.default_branch()
    git = codes.fetch(desk, base, head, codes.branch_refspec(default))
    group = Pull(number=0, author="", head=head, base=branch, default_branch=default)
    report, obstacle = Report(commit=head), None
    try:
        rules = codes.read_rules(git, codes.branch_tip(git, default))
        code = codes.compare(git, base, head, rules, group, branch_commit=base, tip=base)
    except PlanpostError as error:
        obstacle = notice("pulls.unreadable", error=str(error))
    else:
        with Bench(desk, code, group.number, "plan") as bench:
            targets = [bench.target(item) for item in scope(desk, code, Record(number=group.number))]
            report = Report(components=tuple(plan_all(targets, bench.run(lambda report: None))), commit=head)
    desk.hub.put_check(plan_check(report, obstacle), head, EXTERNAL_ID)
    # A team that applies before merging requires that check too, and its queue would stall without it.
    if APPLY_CHECK in desk.hub.unmet_checks(branch, head):
        done = obstacle is None and all(component.status == "unchanged" for component in report.components)
        check = Check(
            name=APPLY_CHECK,
            conclusion="success" if done else "failure",
            title="Nothing to apply" if done else "Not applied",
            summary="Nothing would change." if done else "Changes remain. Comment `/apply`, then queue it again.",
        )
        desk.hub.put_check(check, head, EXTERNAL_ID)
    return report
