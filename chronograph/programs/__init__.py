"""Imperative programs: an ordinary class, cut into steps wherever a method moves to other state.

`registry` is the way in. A class is translated by `source`, `statements`, `expressions`, `flow`, `aliases`, `lazy` and
`emit`, in that order. `running` is the behaviour that runs the result at a `site`. Values travel and rest by `packing`.
"""
