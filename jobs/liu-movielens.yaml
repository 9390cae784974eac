# Liu and Burke 2018 on MovieLens, with providers assigned at random. See docs/papers.md.
data:
  interactions: ml-1m
  providers: {random: 10}
  heldout_users: 0.2
model: {kind: wrmf}  # or item-knn, user-knn, rank-als
evaluate: {rounds: 1, candidates: 100, k: 10, budget: 0.05}
sweep:
  rerank:
    - {kind: none}
    - {kind: far, lambda: auto}
    - {kind: pfar, lambda: auto}
