"""The dense engine's entries in the table of costs, for rows of one width, in seconds."""

from nearkin.engines import costs


class Costs:
    def __init__(self, columns: int) -> None:
        def at_width(entry: tuple[float, float]) -> float:
            return entry[0] + entry[1] * columns

        self.screening = at_width(costs.DENSE_SCREENING)
        self.screening_float32 = at_width(costs.DENSE_SCREENING_FLOAT32)
        self.streaming = at_width(costs.DENSE_STREAMING)
        self.offering = at_width(costs.DENSE_OFFERING)
        self.measuring = at_width(costs.DENSE_MEASURING)
        self.encoding = at_width(costs.DENSE_ENCODING)
