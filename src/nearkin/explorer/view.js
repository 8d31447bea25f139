// The state of the view, and the controls that change it. knn.js is its model.
"use strict";

const SLICE = 10; // milliseconds of work between two frames
const DRAFT_WORK = 5e5; // cells × rows measured for each, in the map that is drawn before the next frame
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

let rows, targets, sizes; // the rows that have both columns, their targets, and each class's count
let axes, model, query;
let wantedK = data.k; // the slider is lower while the columns have fewer rows
let corners; // of the plot, emptiest first
let work = null; // a generator that refines the map
let drawnSize, isStale = false, isScheduled = false;

function chooseColumns() {
  const columns = ["across", "up"].map((id) => data.columns[byId(id).value]), before = axes;
  rows = [...data.targets.keys()].filter((row) => columns.every((each) => each.values[row] !== null));
  targets = (classes.length ? Int32Array : Float64Array).from(rows, (row) => data.targets[row]);
  const groups = classes.map(() => []);
  if (classes.length) targets.forEach((code, at) => groups[code].push(at));
  sizes = groups.map((own) => own.length);
  axes = columns.map((column) => new Axis(column, rows, groups.filter((own) => own.length)));
  byId("k").max = Math.max(1, Math.min(data.largestK, rows.length));
  byId("k").value = wantedK;
  ["x", "y"].forEach((side, at) => {
    for (const part of ["name", "label", "head"]) byId(`${side}-${part}`).textContent = columns[at].name;
  });
  // A column that stays on the plot keeps its value, even if it moves to the other axis.
  moveQuery(axes.map((axis, at) => {
    const kept = [at, 1 - at].find((each) => before?.[each].column === axis.column);
    return kept === undefined ? axis.rounded(axis.centre) : query[kept];
  }));
  revealQuery();
  reframe();
}

/** Draw everything again, for new axes. */
function reframe() {
  const shares = rows.map((_, row) => axes.map((axis) => axis.share(axis.values[row])));
  const strays = shares.filter((both) => both.some((share) => share < 0 || share > 1)).length;
  const crowd = (corner) => shares.filter((both) => isInCorner(both, corner)).length;
  const gaps = data.targets.length - rows.length;
  corners = [[0, 1], [1, 1], [1, 0], [0, 0]].sort((a, b) => crowd(a) - crowd(b));
  byId("gaps").textContent =
    (gaps ? `Left out for an empty cell in these columns: ${figure(gaps)} of ${figure(data.targets.length)} rows. ` : "") +
    (strays ? `Beyond the axes, but still voting: ${figure(strays)}.` : "");
  byId("most").hidden = axes.every((axis) => String(axis.most) === String(axis.all));
  drawRows();
  invalidate();
}

/** Stretch the axes as far as the query. Returns whether they changed. */
function revealQuery() {
  return axes.map((axis, at) => axis.reveal(query[at])).includes(true);
}

function isUsable(value) {
  return Math.abs(value) < 1e100; // an empty box gives NaN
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
    : `With each row left out in turn, this view is off by ${figure(score, 3)} on average.`;
}

function carryOn() {
  for (const start = performance.now(); work && !isStale && performance.now() - start < SLICE; ) {
    if (work.next().done) work = null;
  }
  if (work) setTimeout(carryOn);
  else byId("plot").setAttribute("aria-busy", "false");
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
  const steps = ARROWS[event.key].map((sign) => sign * (event.shiftKey ? 0.05 : 0.01));
  moveQuery(axes.map((axis, at) => (steps[at] ? axis.rounded(query[at] + steps[at] * axis.span) : query[at])));
  const isBeyond = axes.some((axis, at) => Math.abs(axis.share(query[at]) - 0.5) > 0.5);
  if (isBeyond && revealQuery()) reframe();
});
byId("place").addEventListener("input", () => {
  const typed = [byId("x").valueAsNumber, byId("y").valueAsNumber];
  moveQuery(typed.map((value, at) => (isUsable(value) ? value : query[at])), true);
  if (revealQuery()) reframe();
});
for (const [id, factor] of [["closer", 2], ["further", 0.5]]) {
  byId(id).addEventListener("click", () => {
    axes.forEach((axis, at) => axis.zoom(factor, query[at]));
    reframe();
  });
}
for (const id of ["all", "most"]) {
  byId(id).addEventListener("click", () => {
    for (const axis of axes) axis.fit(axis[id]);
    const isInside = (axis, at) => Math.abs(axis.share(query[at]) - 0.5) <= 0.5;
    moveQuery(axes.map((axis, at) => (isInside(axis, at) ? query[at] : axis.rounded(axis.centre))));
    reframe();
  });
}
byId("k").addEventListener("input", () => (wantedK = byId("k").valueAsNumber));
for (const id of ["k", "metric", "standardise"]) byId(id).addEventListener("input", invalidate);
["across", "up"].forEach((id, at) => {
  byId(id).append(...data.columns.map((column, place) => new Option(column.name, place)));
  byId(id).value = at;
  byId(id).addEventListener("change", chooseColumns);
});
darkMode.addEventListener("change", () => {
  readTheme();
  reframe();
});
byId("metric").value = data.metric;
readTheme();
chooseColumns();
new ResizeObserver(() => requestAnimationFrame(() => {
  if (String(plotSize()) === drawnSize) return;
  drawRows();
  invalidate();
})).observe(byId("plot"));
