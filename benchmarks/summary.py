"""Times `planpost summary` against a Python process that only does `json.load` on the same file.

python -m benchmarks.summary [--sizes 30000 300000] [--rounds 5]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

FORMATS = ("markdown", "text", "json", "html")
BASELINE = "import json, sys; json.load(open(sys.argv[1], encoding='utf-8'))"

Entry = dict[str, Any]


def entry(name: str, key: int | str, actions: list[str], before: Any, after: Any, **more: Any) -> Entry:
    """One of `resource_changes`, as the engines write it for `terraform_data`."""
    unknown = {"id": True, "output": True} if "create" in actions else {"output": True} if after else {}
    return {
        "address": f"terraform_data.{name}[{json.dumps(key)}]",
        "mode": "managed",
        "type": "terraform_data",
        "name": name,
        "index": key,
        "provider_name": "terraform.io/builtin/terraform",
        "change": {
            "actions": actions,
            "before": before,
            "after": after,
            "after_unknown": unknown,
            "before_sensitive": {} if before else False,
            "after_sensitive": {} if after else False,
            **more,
        },
    }


def creates(index: int) -> Entry:
    """The fewest bytes that a change can have, which gives the baseline the least to do."""
    return entry("item", index, ["create"], None, {"input": f"item-{index}", "triggers_replace": None})


def mixed(index: int) -> Entry:
    """Every common action, with string keys, nested values and a secret in every tenth resource."""
    old = {"name": f"item-{index}", "size": 1, "tags": {"team": "platform"}, "ports": [80, 443], "token": "item"}
    secret = {"input": {"token": True}} if index % 10 == 0 else {}
    if secret:
        old["token"] = uuid.UUID(int=index * 7919**9 % 2**128).hex
    new = old | {"size": 2, "tags": {"team": "platform", "tier": "web"}}
    identity = str(uuid.UUID(int=index))
    before = {"id": identity, "input": old, "output": old, "triggers_replace": None}
    name, key = f"group{index // 500}", f"item-{index}"
    masks = {"before_sensitive": secret, "after_sensitive": secret}
    match index % 4:
        case 0:
            return entry(
                name, key, ["update"], before, {"id": identity, "input": new, "triggers_replace": None}, **masks
            )
        case 1:
            return entry(name, key, ["create"], None, {"input": new, "triggers_replace": None})
        case 2:
            after = {"input": new, "triggers_replace": "web"}
            change = entry(
                name, key, ["delete", "create"], before, after, replace_paths=[["triggers_replace"]], **masks
            )
            return change | {"action_reason": "replace_because_cannot_update"}
    return entry(name, key, ["delete"], before, None) | {"action_reason": "delete_because_each_key"}


def blocks(index: int) -> Entry:
    """Each in a block of its own, so that no row can be folded and the configuration is as large as the plan."""
    return creates(index) | {"address": f"terraform_data.item{index}", "name": f"item{index}"}


def plan(size: int, change: Callable[[int], Entry]) -> dict[str, Any]:
    changes = [change(index) for index in range(size)]

    def state(side: str) -> dict[str, Any]:
        resources = [
            {name: each[name] for name in ("address", "mode", "type", "name", "index", "provider_name")}
            | {"schema_version": 0, "values": values, "sensitive_values": each["change"][f"{side}_sensitive"]}
            for each in changes
            if (values := each["change"][side])
        ]
        return {"root_module": {"resources": resources}}

    words = {"input": {"constant_value": "item name size tags team platform tier web ports token"}}
    declared = [
        {"address": f"terraform_data.{name}", "expressions": words} for name in {each["name"] for each in changes}
    ]
    return {
        "format_version": "1.2",
        "planned_values": state("after"),
        "resource_changes": changes,
        "prior_state": {"format_version": "1.0", "values": state("before")},
        "configuration": {"root_module": {"resources": declared}},
    }


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(file: Path, rounds: int) -> dict[str, float]:
    """The best of each. They take turns, so that a busy moment does not fall on one alone."""
    commands = {"json.load": ("-c", BASELINE, str(file))}
    commands |= {name: ("-m", "ghapp", "summary", str(file), "--format", name) for name in FORMATS}
    times = [{name: seconds(*command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in commands}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--sizes", type=int, nargs="+", default=[30_000, 300_000])
    options.add_argument("--rounds", type=int, default=5)
    chosen = options.parse_args()
    print("| Plan | Changes | MB | json.load | " + " | ".join(FORMATS) + " |\n|:--" + "|--:" * 7 + "|")
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "plan.json")
        for change in (creates, mixed, blocks):
            for size in chosen.sizes:
                file.write_text(json.dumps(plan(size, change), separators=(",", ":")))
                times = measure(file, chosen.rounds)
                baseline = times.pop("json.load")
                cells = " | ".join(f"{time:.2f} s ({time / baseline:.1f}×)" for time in times.values())
                megabytes = file.stat().st_size / 1e6
                print(f"| {change.__name__} | {size:,} | {megabytes:.0f} | {baseline:.2f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
