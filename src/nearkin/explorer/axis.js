// One axis of the view: a column's values, and the part of them that is on show.
"use strict";

const MARGIN = 0.06; // around the rows, as a share of their range

/** The values at these shares of the way from the lowest to the highest. */
function quantiles(values, shares) {
  const sorted = Float64Array.from(values).sort();
  return shares.map((share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0);
}

class Axis {
  /** `groups` has the rows of each class, as places in `rows`. */
  constructor(column, rows, groups) {
    this.column = column;
    this.values = rows.map((row) => column.values[row]);
    // A few stray rows would squeeze all the others into a line.
    const [first, last] = quantiles(this.values, [0.01, 0.99]), fence = last - first || Infinity;
    const near = this.values.filter((value) => value >= first - fence && value <= last + fence);
    this.centre = near.reduce((sum, value) => sum + value / near.length, 0);
    this.most = quantiles(near, [0, 1]);
    this.all = quantiles(this.values, [0, 1]);
    // But the strays may be a class, and the very one that matters.
    const ends = groups.flatMap((own) => quantiles(own.map((at) => this.values[at]), [0.04, 0.96]));
    this.fit(quantiles([...this.most, ...ends], [0, 1]));
  }

  /** Show these values, with a margin. */
  fit([low, high]) {
    const margin = MARGIN * (high - low || Math.abs(low) || 1);
    this.chosen = [this.low, this.span] = [low - margin, high - low + 2 * margin];
  }

  zoom(factor, value) {
    const span = Math.max(this.span / factor, 1e-9 * Math.abs(value), 1e-290);
    if (span < 1e100) this.chosen = [this.low, this.span] = [value - this.share(value) * span, span];
  }

  /** Show what was chosen, and this value too. Returns whether the axis changed. */
  reveal(value) {
    const before = String([this.low, this.span]), [low, span] = this.chosen;
    const margin = MARGIN * Math.max(low - value, value - low - span);
    if (value < low) [this.low, this.span] = [value - margin, low + span - value + margin];
    else [this.low, this.span] = [low, value > low + span ? value + margin - low : span];
    return before !== String([this.low, this.span]);
  }

  /** From a share of the axis to a value, and back. */
  value(share) { return this.low + share * this.span; }
  share(value) { return (value - this.low) / this.span; }

  /** A value without the digits that no pointer can choose. */
  rounded(value) {
    const places = 3 - Math.floor(Math.log10(this.span));
    return places > 100 ? value : Number(value.toFixed(Math.max(0, places)));
  }

  get unit() { return byId("standardise").checked ? this.column.deviation : 1; }
  coordinate(value) { return byId("standardise").checked ? (value - this.column.mean) / this.unit : value; }

  ticks(most) {
    const power = 10 ** Math.floor(Math.log10(this.span / most));
    const step = power * [1, 2, 5, 10].find((each) => this.span / (each * power) <= most);
    const first = Math.ceil(this.low / step), count = Math.floor(this.value(1) / step) - first + 1;
    return Array.from({ length: count }, (_, at) => (first + at) * step);
  }
}
