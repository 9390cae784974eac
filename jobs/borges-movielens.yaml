# Borges and Stefanidis 2019 on MovieLens-20M. See docs/papers.md.
name: MovieLens
data:
  interactions: ml-20m
  min_rating: 4
  min_user_items: 5
  heldout_users: 10000
  truth_share: 0  # The authors encode each user's whole history.
model: {kind: mult-vae, batch_size: 500, kl_steps: 40000, stop_after: 200}
evaluate: {users: 1000, rounds: 100, candidates: 100, k: 100}
sweep:
  noise:
    - {kind: none}
    - {kind: gaussian, scale: [0.5, 1, 2]}
    - {kind: uniform}
