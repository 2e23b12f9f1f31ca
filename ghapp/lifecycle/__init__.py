"""What happens to a pull request, the default branch, a merge group and a run in the terminal. Pure.

facts = gather(github, git, store)
steps = decide(state, facts)
result = execute(step)
state = evolve(state, facts, result)
"""
