"""The columns of an item's row and of a query, whose inner product is the item's score.

    row:    item embedding | blankness         | log counts
    query:  user embedding | -|user embedding| | trend weights

A blank item has at most one user and no informative attribute. Its embedding is zeros, and its
blankness makes it score as if it pointed away from the query, so known items rank first.
"""

from .trend import TREND_TERMS

TERMS = 1 + TREND_TERMS  # The columns after the embedding.
BLANKNESS = -TERMS
