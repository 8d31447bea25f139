"""What each distance is.

table          one row for each metric           forms       the arithmetic of a distance
fitted         a metric with what it learned     functions   distances that have no kernel
preparations   what a metric does to rows first  facts       what others may ask about a metric
moments        variances, the same from any split
"""
