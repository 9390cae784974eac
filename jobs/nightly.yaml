# Each night, judge a production model's scores against the last night that passed. See docs/nightly.md.
name: nightly
data:
  history: data/{date}/history.parquet
  truth: data/{date}/truth.parquet
  providers: data/brands.csv
model:
  scores: data/{date}/scores.parquet
evaluate: {rounds: 100, candidates: 100, k: 10}
sweep:
  rerank:
    - {kind: none}
    - {kind: far, lambda: auto}
    - {kind: equity, lambda: 0.3}
gate:
  baseline: last-passed
  rules:
    - {metric: ndcg, worse_by: 0.02}
    - {metric: unfairness, worse_by: 0.05, cells: [none, equity]}
    - {metric: apcr, worse_by: 0.05, cells: [none]}
    - {metric: provider_gini, max: 0.99, cells: [none]}
