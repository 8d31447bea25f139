"""Similar items and recommendations, from what users chose and from what items are like.

ids          users and items as numbers       ratings      predicted ratings
reading      the two tables, checked          model        links between items, and what follows
behaviour    neighbours by shared users       evaluation   held-out scores
attributes   neighbours by description        recommender  the public class
"""

from nearkin.recommend.evaluation import Evaluation
from nearkin.recommend.recommender import Recommendation, Recommender

__all__ = ["Evaluation", "Recommendation", "Recommender"]
