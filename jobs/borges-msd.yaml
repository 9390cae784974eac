# Borges and Stefanidis 2019 on the Million Song Dataset. See docs/papers.md.
name: MSD
data:
  interactions: ../data/msd/train_triplets.txt
  min_item_users: 200  # The paper's text swaps these two.
  min_user_items: 20
  heldout_users: 50000
  truth_share: 0  # The authors encode each user's whole history.
model: {kind: mult-vae, batch_size: 500, kl_steps: 40000, stop_after: 200}
evaluate: {users: 1000, rounds: 100, candidates: 100, k: 100}
sweep:
  noise:
    - {kind: none}
    - {kind: gaussian, scale: [0.5, 1, 2]}
    - {kind: uniform}
