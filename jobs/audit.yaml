# Who got the exposure in the lists that were served, and is it worse than last time? See docs/guide.md.
data:
  served: data/{date}/served.csv  # user, item, position, a request id or a time, and perhaps clicked
  providers: {path: data/brands.csv, groups: [tier]}
  users: {path: data/users.csv, segments: [country]}
gate:
  rules:
    - {metric: apcr, worse_by: 0.05}
    - {metric: provider_gini, max: 0.95}
