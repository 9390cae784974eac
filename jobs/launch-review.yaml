# Should a challenger replace the model in production? See docs/guide.md.
data:
  interactions: data/ratings.csv
  split: {by: time, share: 0.1}  # Train the embeddings only on rows before this cut.
  providers: data/brands.csv
models:
  production: {user_embeddings: data/user_vectors.parquet, item_embeddings: data/item_vectors.parquet}
  ease: {kind: ease}
  popular: {kind: popularity}
evaluate: {k: [5, 10, 20]}
sweep: {}
