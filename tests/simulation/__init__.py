"""A seeded simulation: whole maps, killed at any step, and judged by the promise and by `explain`.

A seed gives a scenario (`generate`), written as a project (`project`) with its data (`stores`). A trial
(`trials`) kills a run (`process`), edits the map or loses the state, restarts it, and asks the `oracle`.
Only `hooks` knows anything of the engine's inside. See `python -m tests.simulation --help`.
"""
