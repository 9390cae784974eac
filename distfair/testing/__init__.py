"""Contract checks for your own metric, re-ranker, noise or source of candidates. Call them from any test.

Each runs the part on a few small, awkward users: some with no candidates or fewer than k, some with equal scores, and
some with no truth or no history. It raises AssertionError, saying which promise is broken.
"""

from distfair.testing.contracts import check_metric, check_noise, check_reranker, check_source

__all__ = ["check_metric", "check_noise", "check_reranker", "check_source"]
