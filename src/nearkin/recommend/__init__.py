"""Similar items and recommendations, from what users chose and from what items are like.

ids          users and items as numbers       model        the lists that follow from the links
reading      the two tables, checked          ratings      predicted ratings
behaviour    links by shared users            evaluation   held-out scores
attributes   links by description             results      what `recommend` returns
links        both kinds together              recommender  the public class
"""

from nearkin.recommend.evaluation import Evaluation
from nearkin.recommend.recommender import Recommender
from nearkin.recommend.results import Recommendation, Recommendations, UnknownItemWarning

__all__ = ["Evaluation", "Recommendation", "Recommendations", "Recommender", "UnknownItemWarning"]
