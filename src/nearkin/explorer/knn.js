// The model of two columns. It draws nothing, and gives the library's answers:
// rows are ranked by distance and then by number, and a tied vote goes to the nearest row's class.
"use strict";

const METRICS = {
  euclidean: (du, dv) => Math.sqrt(du * du + dv * dv),
  manhattan: (du, dv) => Math.abs(du) + Math.abs(dv),
  chebyshev: (du, dv) => Math.max(Math.abs(du), Math.abs(dv)),
};

/** The k-th smallest of the first `count` values, which are reordered. */
function kthSmallest(values, count, k) {
  let low = 0, high = count - 1;
  while (low < high) {
    const pivot = values[k - 1];
    let left = low, right = high;
    while (left <= right) {
      while (values[left] < pivot) left++;
      while (values[right] > pivot) right--;
      if (left <= right) {
        const held = values[left];
        values[left++] = values[right];
        values[right--] = held;
      }
    }
    if (right < k - 1) low = left;
    if (left > k - 1) high = right;
  }
  return values[k - 1];
}

class Model {
  /** `us` and `vs` are coordinates. `classes` is their number, or 0 if targets are amounts. */
  constructor(us, vs, targets, classes, k, metric) {
    Object.assign(this, { us, vs, targets, classes, k, length: METRICS[metric] });
    // Of equal rows only the first k can vote, or one more if a row is left out.
    const copies = new Map();
    this.voters = Int32Array.from(us.keys()).filter((row) => {
      const key = `${us[row]} ${vs[row]}`;
      return copies.set(key, (copies.get(key) ?? 0) + 1).get(key) <= k + 1;
    });
    this.distances = new Float64Array(us.length);
    this.spare = new Float64Array(us.length);
    this.chosen = new Int32Array(k);
    this.tally = new Int32Array(classes);
    this.doubts = new Int32Array(classes);
  }

  /** Fill `distances` for the first `count` of `rows`, and return the k-th smallest. */
  measure(rows, count, u, v, leftOut = -1) {
    const { us, vs, distances, spare, length } = this;
    for (let at = 0; at < count; at++) {
      const row = rows[at];
      spare[at] = distances[at] = row === leftOut ? Infinity : length(us[row] - u, vs[row] - v);
    }
    return kthSmallest(spare, count, this.k);
  }

  /** The prediction from these rows, in rising order. `chosen` gets the voters' places in them. */
  predict(rows, count, u, v, leftOut) {
    const { distances, chosen, targets, tally, k } = this;
    const reach = this.measure(rows, count, u, v, leftOut);
    let taken = 0;
    for (let at = 0; at < count; at++) if (distances[at] < reach) chosen[taken++] = at;
    for (let at = 0; taken < k; at++) if (distances[at] === reach) chosen[taken++] = at;
    if (!this.classes) {
      let sum = 0;
      for (let at = 0; at < k; at++) sum += targets[rows[chosen[at]]];
      return sum / k;
    }
    tally.fill(0);
    for (let at = 0; at < k; at++) tally[targets[rows[chosen[at]]]]++;
    let best = chosen[0];
    for (let at = 1; at < k; at++) {
      const lead = tally[targets[rows[chosen[at]]]] - tally[targets[rows[best]]];
      if (lead > 0 || (lead === 0 && distances[chosen[at]] < distances[best])) best = chosen[at];
    }
    return targets[rows[best]];
  }

  /** The prediction for one point, with its neighbours, nearest first, and their votes by class. */
  explain(u, v) {
    const prediction = this.predict(this.voters, this.voters.length, u, v);
    const neighbours = Array.from(this.chosen, (at) => ({
      row: this.voters[at],
      distance: this.distances[at],
    })).sort((a, b) => a.distance - b.distance || a.row - b.row);
    return { prediction, neighbours, votes: Array.from(this.tally) };
  }

  /** Copy to `kept` the rows that can vote within `radius` of a point. Returns how many they are,
   *  and the class that wins everywhere there, or -1. */
  narrow(rows, count, u, v, radius, kept) {
    const { distances, targets, tally, doubts, classes } = this;
    const reach = this.measure(rows, count, u, v);
    const slack = 2 * radius + reach * 1e-12; // the second term covers rounding
    let size = 0, seats = this.k, leader = 0;
    tally.fill(0);
    doubts.fill(0);
    for (let at = 0; at < count; at++) {
      if (distances[at] > reach + slack) continue;
      kept[size++] = rows[at];
      if (!classes) continue;
      const isSure = distances[at] < reach - slack;
      (isSure ? tally : doubts)[targets[rows[at]]]++;
      if (isSure) seats--;
    }
    if (!classes) return [size, -1];
    for (let code = 1; code < classes; code++) {
      if (tally[code] + doubts[code] > tally[leader] + doubts[leader]) leader = code;
    }
    const rivals = size - (this.k - seats) - doubts[leader];
    const least = tally[leader] + Math.max(0, seats - rivals);
    const canCatchUp = (sure, code) => code !== leader && sure + Math.min(doubts[code], seats) >= least;
    return [size, tally.some(canCatchUp) ? -1 : leader];
  }

  /** Returns the predictions for a grid of coordinates, line by line. It yields often. */
  *map(us, vs) {
    const grid = new Float64Array(us.length * vs.length), lists = [];
    // Each block of the grid hands to its quarters only the rows that can still matter.
    const blocks = [[0, 0, us.length, vs.length, 0, this.voters.length]];
    for (let done = 1; blocks.length; done++) {
      const [left, top, right, bottom, depth, count] = blocks.pop();
      const rows = lists[depth - 1] ?? this.voters;
      const kept = (lists[depth] ??= new Int32Array(this.voters.length));
      const du = (us[right - 1] - us[left]) / 2, dv = (vs[bottom - 1] - vs[top]) / 2;
      const [size, winner] = this.narrow(rows, count, us[left] + du, vs[top] + dv, this.length(du, dv), kept);
      if (winner >= 0 || Math.min(right - left, bottom - top) < 4) {
        for (let y = top; y < bottom; y++) {
          for (let x = left; x < right; x++) {
            grid[y * us.length + x] = winner >= 0 ? winner : this.predict(kept, size, us[x], vs[y]);
          }
        }
      } else {
        const x = (left + right) >> 1, y = (top + bottom) >> 1, rest = [depth + 1, size];
        blocks.push([left, top, x, y, ...rest], [x, top, right, y, ...rest]);
        blocks.push([left, y, x, bottom, ...rest], [x, y, right, bottom, ...rest]);
      }
      if (done % 32 === 0) yield;
    }
    return grid;
  }

  /** Returns the accuracy, or the mean absolute error, with each row left out. It yields often. */
  *score() {
    const { us, vs, targets, voters } = this;
    let sum = 0;
    for (let row = 0; row < us.length; row++) {
      const prediction = this.predict(voters, voters.length, us[row], vs[row], row);
      sum += this.classes ? prediction === targets[row] : Math.abs(prediction - targets[row]);
      if (row % 8 === 0) yield;
    }
    return sum / us.length;
  }
}
