"""Re-rankers, one to a module. Each defines one of two functions.

`bonus(users, lambdas)` returns [users, lambdas]: the factor of the bonus for providers that a list does not yet cover.

`lists(users, rounds, strength, received)` returns candidates [users, rounds, k], each list's first `users.length`
distinct and real. `received` is the attention [users, candidates] that earlier blocks of rounds gave. Set
`REMEMBERS = True` if equal rounds can give different lists; otherwise one round stands for all where there is no noise.
"""
