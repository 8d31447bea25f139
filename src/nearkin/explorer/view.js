// Draws the model of knn.js and follows the controls. The user's text only ever becomes text nodes.
"use strict";

const INK = "#1c2430";
const MARGIN = 0.06; // around the rows, as a share of their range
const SLICE = 10; // milliseconds of work between two frames
const DRAFT_WORK = 5e5; // cells × rows measured for each, in the map that is drawn before the next frame
const HIDDEN = 18; // pixels of radius below which the query's handle hides its neighbours
const LISTED_CLASSES = 12, LISTED_ROWS = 7;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const classes = data.classes ?? [];
const outlines = classes.map((each) => new Path2D(each.shape));
const palette = data.ramp ?? classes.map((each) => each.tint);
const channels = palette.map((hex) => [1, 3, 5].map((at) => parseInt(hex.substr(at, 2), 16)));
// A few extreme targets would leave all the others one colour.
const [lowTarget, highTarget] = [0.02, 0.98].map((share) => quantile(data.targets, share));
const commonest = commonestClasses();

let axes, targets, model, query; // the two columns' complete rows, and their model
let corners; // of the plot, emptiest first
let work = null; // a generator that refines the map
let drawnSize, isStale = false, isScheduled = false;

// Numbers and elements

function quantile(values, share) {
  return Float64Array.from(values).sort()[Math.round(share * (values.length - 1))];
}

function commonestClasses() {
  const counts = classes.map(() => 0);
  if (classes.length) for (const code of data.targets) counts[code]++;
  return new Set([...counts.keys()].sort((a, b) => counts[b] - counts[a]).slice(0, LISTED_CLASSES));
}

function figure(value, digits = 4) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-5)) return Number(value.toPrecision(digits)).toExponential();
  const limit = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return (value + 0).toLocaleString("en", limit);
}

function element(tag, className, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  for (const [name, value] of Object.entries(properties)) made.style.setProperty(name, value);
  return made;
}

function rampShare(amount) {
  return Math.max(0, Math.min(1, (amount - lowTarget) / (highTarget - lowTarget || 1)));
}

function paletteIndex(target) {
  return classes.length ? target : Math.round(rampShare(target) * (palette.length - 1));
}

function colourOf(target) {
  return classes.length ? classes[target].colour : palette[paletteIndex(target)];
}

/** A target's marker, then its name or amount. */
function named(target) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "mark");
  svg.setAttribute("viewBox", "-1.5 -1.5 3 3");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", classes[target]?.shape ?? "M-1,0a1,1 0 0 0 2,0a1,1 0 0 0 -2,0");
  path.setAttribute("fill", colourOf(target));
  svg.append(path);
  const text = classes.length ? classes[target].name : figure(target);
  return Object.assign(element("div", "named", [svg, element("span", "", [text])]), { title: text });
}

// The state

class Axis {
  constructor(column, rows) {
    this.column = column;
    this.values = rows.map((row) => column.values[row]);
    // A few stray rows would squeeze all the others into a line.
    const [first, last] = [0.01, 0.99].map((share) => quantile(this.values, share));
    const fence = last - first || Infinity;
    const near = this.values.filter((value) => value >= first - fence && value <= last + fence);
    const [low, high] = [0, 1].map((share) => quantile(near, share) ?? 0);
    this.centre = near.reduce((sum, value) => sum + value / near.length, 0);
    const margin = MARGIN * (high - low || Math.abs(low) || 1);
    [this.low, this.span] = [low - margin, high - low + 2 * margin];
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

function chooseColumns() {
  const columns = ["across", "up"].map((id) => data.columns[byId(id).value]);
  const rows = [...data.targets.keys()].filter((row) => columns.every((each) => each.values[row] !== null));
  const gaps = data.targets.length - rows.length;
  axes = columns.map((column) => new Axis(column, rows));
  targets = Float64Array.from(rows, (row) => data.targets[row]);
  if (classes.length) targets = Int32Array.from(targets);
  byId("k").max = Math.max(1, Math.min(data.largestK, rows.length));
  const shares = rows.map((_, row) => axes.map((axis) => axis.share(axis.values[row])));
  const strays = shares.filter((both) => both.some((share) => share < 0 || share > 1)).length;
  const crowd = (corner) => shares.filter((both) => isInCorner(both, corner)).length;
  corners = [[0, 1], [1, 1], [1, 0], [0, 0]].sort((a, b) => crowd(a) - crowd(b));
  byId("gaps").textContent =
    (gaps ? `Left out for an empty cell in these columns: ${figure(gaps)} of ${figure(data.targets.length)} rows. ` : "") +
    (strays ? `Beyond the axes, but still voting: ${figure(strays)}.` : "");
  ["x", "y"].forEach((side, at) => {
    byId(`${side}-name`).textContent = byId(`${side}-label`).textContent = columns[at].name;
  });
  moveQuery(axes.map((axis) => axis.rounded(axis.centre)));
  drawRows();
  invalidate();
}

function isInCorner(shares, corner) {
  return shares.every((share, at) => Math.abs(share - corner[at]) < 0.4);
}

function moveQuery(point, isTyped = false) {
  query = point;
  if (!isTyped) [byId("x").value, byId("y").value] = point;
  schedule();
}

function moveToShares(shares) {
  moveQuery(axes.map((axis, at) => axis.rounded(axis.value(Math.max(0, Math.min(1, shares[at]))))));
}

function invalidate() {
  isStale = true;
  byId("k-value").textContent = byId("k").value;
  byId("plot").setAttribute("aria-busy", "true");
  schedule();
}

/** However many events arrive, the page is drawn once a frame. */
function schedule() {
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    if (isStale) rebuild();
    drawAnswer();
  });
}

function rebuild() {
  const [us, vs] = axes.map((axis) => Float64Array.from(axis.values, (value) => axis.coordinate(value)));
  model = us.length ? new Model(us, vs, targets, classes.length, Number(byId("k").value), byId("metric").value) : null;
  isStale = false;
  byId("score").textContent = "";
  const [width, height] = plotSize();
  const measured = Number(byId("k").value) + 20 + targets.length / 50;
  const cell = Math.max(2, Math.sqrt((width * height * measured) / DRAFT_WORK));
  Array.from(drawMap(cell));
  const wasIdle = !work;
  work = refine(cell);
  if (wasIdle) setTimeout(carryOn);
}

function* refine(cell) {
  if (cell > 6) yield* drawMap(4);
  yield* drawMap(classes.length ? 1 : 2);
  if (!model || model.k === targets.length) return;
  const score = yield* model.score();
  byId("score").textContent = classes.length
    ? `With each row left out in turn, this view gets ${(100 * score).toFixed(1)}% right.`
    : `With each row left out in turn, this view is off by ${figure(score)} on average.`;
}

function carryOn() {
  for (const start = performance.now(); work && !isStale && performance.now() - start < SLICE; ) {
    if (work.next().done) work = null;
  }
  if (work) setTimeout(carryOn);
  else byId("plot").setAttribute("aria-busy", "false");
}

// Drawing

function plotSize() {
  return [byId("plot").clientWidth || 1, byId("plot").clientHeight || 1];
}

/** A cleared canvas, and a function from a point to its place there. */
function blank(id) {
  const [width, height] = plotSize(), canvas = byId(id), pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  pen.scale(canvas.width / width, canvas.height / height);
  return [pen, (x, y) => [axes[0].share(x) * width, (1 - axes[1].share(y)) * height]];
}

function* drawMap(cell) {
  if (!model) return void blank("map");
  const [width, height] = plotSize().map((side) => Math.ceil(side / cell));
  const [us, vs] = [width, height].map((count, at) =>
    Float64Array.from({ length: count }, (_, step) => {
      const share = (step + 0.5) / count;
      return axes[at].coordinate(axes[at].value(at ? 1 - share : share));
    }));
  const grid = yield* model.map(us, vs), image = new ImageData(width, height), pixels = image.data;
  const hasBorders = classes.length && cell === 1;
  for (let at = 0; at < grid.length; at++) {
    const colour = channels[paletteIndex(grid[at])];
    const isBorder = hasBorders && ((at % width && grid[at] !== grid[at - 1]) || (at >= width && grid[at] !== grid[at - width]));
    for (let part = 0; part < 3; part++) pixels[4 * at + part] = colour[part] * (isBorder ? 0.62 : 1);
    pixels[4 * at + 3] = classes.length ? 255 : 190; // paler than the rows on it
  }
  Object.assign(byId("map"), { width, height }).getContext("2d").putImageData(image, 0, 0);
}

function markerRadius() {
  const [width, height] = plotSize();
  return Math.max(1.4, Math.min(8, (1.15 * (width * height) ** 0.25) / targets.length ** 0.33));
}

function drawMarker(pen, [x, y], target, radius, edge) {
  const outline = new Path2D();
  if (classes.length) outline.addPath(outlines[target], { a: radius, d: radius, e: x, f: y });
  else outline.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: colourOf(target), strokeStyle: INK, lineWidth: edge });
  pen.fill(outline);
  pen.stroke(outline);
}

function drawRows() {
  drawTicks();
  drawnSize = String(plotSize());
  const [pen, place] = blank("rows"), radius = markerRadius(), [xs, ys] = axes.map((axis) => axis.values);
  targets.forEach((target, row) => drawMarker(pen, place(xs[row], ys[row]), target, radius, radius / 8));
}

function drawTicks() {
  const draw = (id, axis, most) => {
    const ticks = axis.ticks(Math.max(3, most));
    // Four digits get no comma, since they may be a year.
    const texts = ticks.map((tick) => figure(tick, 13).replace(/^(-?\d),(\d{3}(\.|$))/, "$1$2"));
    byId(id).replaceChildren(...ticks.map((tick, at) => element("span", "", [texts[at]], { "--at": `${100 * axis.share(tick)}%` })));
    return Math.max(1, ...texts.map((text) => text.length));
  };
  byId("y-ticks").style.setProperty("--digits", draw("y-ticks", axes[1], plotSize()[1] / 50));
  const room = plotSize()[0], digits = draw("x-ticks", axes[0], room / 60);
  if (digits > 5) draw("x-ticks", axes[0], room / (12 * digits));
}

function drawAnswer() {
  const [pen, place] = blank("links"), nearest = byId("nearest").tBodies[0];
  const shares = axes.map((axis, at) => Math.max(0, Math.min(1, axis.share(query[at]))));
  Object.assign(byId("query").style, { left: `${100 * shares[0]}%`, top: `${100 * (1 - shares[1])}%` });
  if (!model) {
    for (const part of [byId("prediction"), byId("votes"), nearest]) part.replaceChildren();
    byId("reason").textContent = "No row has both of these columns.";
    return;
  }
  const { prediction, neighbours, votes } = model.explain(...axes.map((axis, at) => axis.coordinate(query[at])));
  const radii = axes.map((axis, at) => (neighbours.at(-1).distance * axis.unit * plotSize()[at]) / axis.span);
  drawLinks(pen, place, neighbours, radii, 1.25 * markerRadius() + 0.5);
  if (Math.max(...radii) > 0 && Math.max(...radii) < HIDDEN) drawCloseUp(pen, place, neighbours, radii);
  byId("prediction").replaceChildren(named(prediction));
  nearest.replaceChildren(...neighbours.slice(0, LISTED_ROWS).map(({ row, distance }) =>
    element("tr", "", [element("td", "", [named(targets[row])]), element("td", "number", [figure(distance, 3)])])));
  if (classes.length) drawVotes(prediction, votes);
  else drawAmounts(neighbours);
}

/** The edge of the neighbourhood, in the metric's own shape, and a line to each neighbour. */
function drawLinks(pen, place, neighbours, radii, radius) {
  const [xs, ys] = axes.map((axis) => axis.values);
  const centre = place(...query), ends = neighbours.map(({ row }) => place(xs[row], ys[row]));
  // Unscaled, the shape can be a million screens long, which a canvas draws slowly and badly.
  const [across, up] = radii.map((each) => Math.min(1e4, each));
  pen.beginPath();
  for (let step = 0; step <= 720; step++) {
    const du = Math.cos((step * Math.PI) / 360), dv = Math.sin((step * Math.PI) / 360);
    const length = model.length(du, dv);
    pen.lineTo(centre[0] + (across * du) / length, centre[1] + (up * dv) / length);
  }
  Object.assign(pen, { fillStyle: "#ffffff59", strokeStyle: INK, lineWidth: 1.25 });
  pen.fill();
  pen.stroke();
  pen.beginPath();
  for (const end of ends) {
    pen.moveTo(...centre);
    pen.lineTo(...end);
  }
  pen.lineWidth = neighbours.length > 25 ? 0.5 : 1;
  pen.stroke();
  neighbours.forEach(({ row }, at) => drawMarker(pen, ends[at], targets[row], radius, radius / 4));
}

/** The neighbourhood again, enlarged, in the emptiest corner that the query is not in. */
function drawCloseUp(pen, place, neighbours, radii) {
  const [width, height] = plotSize(), side = Math.min(170, 0.38 * Math.min(width, height));
  const [x0, y0] = place(...query), zoom = (0.36 * side) / Math.max(...radii);
  const [isRight, isTop] = corners.find((corner) => !isInCorner([x0 / width, 1 - y0 / height], corner));
  const left = isRight ? width - side - 6 : 6, top = isTop ? 6 : height - side - 6;
  const enlarged = (x, y) => {
    const [across, down] = place(x, y);
    return [left + side / 2 + (across - x0) * zoom, top + side / 2 + 6 + (down - y0) * zoom];
  };
  pen.save();
  pen.beginPath();
  pen.rect(left, top, side, side);
  Object.assign(pen, { fillStyle: "#fffffff0", lineWidth: 1, font: "11px sans-serif" });
  pen.fill();
  pen.stroke();
  pen.clip();
  drawLinks(pen, enlarged, neighbours, radii.map((each) => each * zoom), side / (30 + neighbours.length / 3));
  pen.fillStyle = INK;
  pen.fillText(`Close-up ×${figure(zoom, 2)}`, left + 5, top + 13);
  pen.restore();
}

function drawVotes(winner, votes) {
  const isTied = votes.some((count, code) => code !== winner && count === votes[winner]);
  byId("reason").textContent = model.k === 1
    ? "The class of the nearest row"
    : `${votes[winner]} of ${model.k} votes${isTied ? "; the nearest breaks the tie" : ""}`;
  const listed = [...votes.keys()].filter((code) => votes[code] || commonest.has(code));
  byId("votes").className = classes.length > 6 ? "many" : "";
  byId("votes").replaceChildren(...listed.map((code) => element("div", votes[code] ? "vote" : "vote none", [
    named(code),
    element("div", "bar", [], { "--share": votes[code] / model.k, "--colour": classes[code].colour }),
    element("span", "number", [votes[code]]),
  ])));
}

function drawAmounts(neighbours) {
  byId("reason").textContent = model.k === 1 ? "That of the nearest row" : `The mean of the ${model.k} nearest`;
  const marks = neighbours.map(({ row }) => element("i", "", [], { "--at": `${100 * rampShare(targets[row])}%` }));
  byId("votes").replaceChildren(
    element("div", "ramp", marks, { background: `linear-gradient(to right, ${palette})` }),
    element("div", "ends note", [`≤ ${figure(lowTarget)}`, `≥ ${figure(highTarget)}`].map((end) => element("span", "", [end]))),
  );
}

// Events

function follow(event) {
  const box = byId("plot").getBoundingClientRect();
  moveToShares([(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height]);
}

byId("plot").addEventListener("pointerdown", (event) => {
  // A finger beside the query may be scrolling. If it only taps, it is followed when it lifts.
  if (event.button || (event.pointerType === "touch" && event.target !== byId("query"))) return;
  byId("plot").setPointerCapture(event.pointerId);
  follow(event);
});
byId("plot").addEventListener("pointermove", (event) => {
  if (byId("plot").hasPointerCapture(event.pointerId)) follow(event);
});
byId("plot").addEventListener("pointerup", (event) => {
  if (event.pointerType === "touch") follow(event);
});
byId("plot").addEventListener("click", () => byId("query").focus({ preventScroll: true }));
byId("query").addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const step = event.shiftKey ? 0.05 : 0.01;
  moveToShares(axes.map((axis, at) => axis.share(query[at]) + step * ARROWS[event.key][at]));
});
byId("place").addEventListener("input", () => {
  const point = [byId("x").valueAsNumber, byId("y").valueAsNumber];
  if (point.every((value) => Math.abs(value) < 1e100)) moveQuery(point, true);
});
for (const id of ["k", "metric", "standardise"]) byId(id).addEventListener("input", invalidate);
["across", "up"].forEach((id, at) => {
  byId(id).append(...data.columns.map((column, place) => new Option(column.name, place)));
  byId(id).value = at;
  byId(id).addEventListener("change", chooseColumns);
});
byId("k").value = data.k;
chooseColumns();
new ResizeObserver(() => requestAnimationFrame(() => {
  if (String(plotSize()) === drawnSize) return;
  drawRows();
  invalidate();
})).observe(byId("plot"));
