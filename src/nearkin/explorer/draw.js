// The view's canvases and ticks. The state that they show is in view.js.
"use strict";

const RARE = 0.02; // a class's share of the rows
const outlines = classes.map((each) => new Path2D(each.shape));
let theme;

function readTheme() {
  const style = getComputedStyle(document.documentElement), isDark = darkMode.matches;
  const palette = data.ramp ?? classes.map((each) => (isDark ? each.shade : each.tint));
  theme = {
    ink: style.getPropertyValue("--ink").trim(),
    paper: style.getPropertyValue("--paper").trim(),
    channels: palette.map((hex) => [1, 3, 5].map((at) => parseInt(hex.substr(at, 2), 16))),
    edge: isDark && data.ramp ? 0.25 : 0.125, // of a marker's radius; the ramp's low end is dark
    border: isDark ? 1.9 : 0.62, // multiplies a region's colour along its edge
  };
}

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
    const colour = theme.channels[paletteIndex(grid[at])];
    const isBorder = hasBorders && ((at % width && grid[at] !== grid[at - 1]) || (at >= width && grid[at] !== grid[at - width]));
    for (let part = 0; part < 3; part++) pixels[4 * at + part] = colour[part] * (isBorder ? theme.border : 1);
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
  Object.assign(pen, { fillStyle: colourOf(target), strokeStyle: theme.ink, lineWidth: edge });
  pen.fill(outline);
  pen.stroke(outline);
}

function drawRows() {
  drawTicks();
  drawnSize = String(plotSize());
  const [pen, place] = blank("rows"), radius = markerRadius(), [xs, ys] = axes.map((axis) => axis.values);
  // A rare class goes on top, and no smaller than can be seen.
  const isRare = (row) => classes.length && sizes[targets[row]] < RARE * targets.length;
  for (const row of [...targets.keys()].sort((a, b) => isRare(a) - isRare(b))) {
    const own = isRare(row) ? Math.max(radius, 3.5) : radius;
    drawMarker(pen, place(xs[row], ys[row]), targets[row], own, own * theme.edge);
  }
}

function drawTicks() {
  const draw = (id, axis, most) => {
    const ticks = axis.ticks(Math.max(3, most));
    const texts = ticks.map((tick) => figure(tick, 13).replace(",", axis.column.numerals.has_commas ? "," : ""));
    byId(id).replaceChildren(...ticks.map((tick, at) => element("span", "", [texts[at]], { "--at": `${100 * axis.share(tick)}%` })));
    return Math.max(1, ...texts.map((text) => text.length));
  };
  byId("y-ticks").style.setProperty("--digits", draw("y-ticks", axes[1], plotSize()[1] / 50));
  const room = plotSize()[0], digits = draw("x-ticks", axes[0], room / 60);
  if (digits > 5) draw("x-ticks", axes[0], room / (12 * digits));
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
  Object.assign(pen, { fillStyle: `${theme.paper}59`, strokeStyle: theme.ink, lineWidth: 1.25 });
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
  Object.assign(pen, { fillStyle: `${theme.paper}f0`, lineWidth: 1, font: "11px sans-serif" });
  pen.fill();
  pen.stroke();
  pen.clip();
  drawLinks(pen, enlarged, neighbours, radii.map((each) => each * zoom), side / (30 + neighbours.length / 3));
  pen.fillStyle = theme.ink;
  pen.fillText(`Close-up ×${figure(zoom, 2)}`, left + 5, top + 13);
  pen.restore();
}
