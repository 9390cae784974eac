# Liu and Burke 2018 on Kiva: lenders are users, and loans are items. See docs/papers.md.
data:
  interactions: ../data/kiva/loans_lenders.csv
  providers: {path: ../data/kiva/loans.csv, provider: COUNTRY_NAME}  # The snapshot has no regions.
  min_item_users: 20
  min_user_items: 20
model: {kind: wrmf}  # or item-knn, user-knn, rank-als
evaluate: {rounds: 1, candidates: 100, k: 10, budget: 0.05}
sweep:
  rerank:
    - {kind: none}
    - {kind: far, lambda: {from: 0, to: 2, step: 0.05}}
    - {kind: pfar, lambda: {from: 0, to: 2, step: 0.05}}
