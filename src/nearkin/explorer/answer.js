// The view's answer for the query: the prediction, the vote and every neighbour.
"use strict";

const HIDDEN = 18; // pixels of radius below which the query's handle hides its neighbours
const LISTED_CLASSES = 12;

function drawAnswer() {
  const [pen, place] = blank("links"), nearest = byId("nearest");
  const shares = axes.map((axis, at) => Math.max(0, Math.min(1, axis.share(query[at]))));
  Object.assign(byId("query").style, { left: `${100 * shares[0]}%`, top: `${100 * (1 - shares[1])}%` });
  const empty = ["x", "y"].findIndex((id) => !isUsable(byId(id).valueAsNumber));
  byId("query").classList.toggle("idle", empty >= 0);
  byId("listed").hidden = !model || empty >= 0;
  if (byId("listed").hidden) {
    for (const part of [byId("prediction"), byId("votes"), nearest.tBodies[0]]) part.replaceChildren();
    byId("reason").textContent = model
      ? `Type a number for ${axes[empty].column.name}, or drag the ?.`
      : "No row has both of these columns.";
    return;
  }
  const { prediction, neighbours, votes } = model.explain(...axes.map((axis, at) => axis.coordinate(query[at])));
  const radii = axes.map((axis, at) => (neighbours.at(-1).distance * axis.unit * plotSize()[at]) / axis.span);
  drawLinks(pen, place, neighbours, radii, 1.25 * markerRadius() + 0.5);
  if (Math.max(...radii) > 0 && Math.max(...radii) < HIDDEN) drawCloseUp(pen, place, neighbours, radii);
  byId("prediction").replaceChildren(named(prediction, { isMean: true }));
  if (classes.length) drawVotes(prediction, votes);
  else drawAmounts(neighbours);
  nearest.tBodies[0].replaceChildren(...neighbours.map(neighbourLine));
  const hasMore = nearest.offsetHeight > nearest.parentNode.clientHeight + 2;
  byId("nearest-title").textContent =
    model.k === 1 ? "The nearest row" : `The ${model.k} nearest rows${hasMore ? "; scroll for all" : ""}`;
}

function neighbourLine({ row, distance }, rank) {
  return element("tr", "", [
    element("td", "rank", [rank + 1]),
    element("td", "number line", [data.lines[rows[row]]]),
    element("td", "target", [named(targets[row], { brief: true })]),
    ...axes.map((axis) => element("td", "number", [cell(axis.values[row], axis.column.numerals)])),
    element("td", "number distance", [figure(distance, 3)]),
  ]);
}

function drawVotes(winner, votes) {
  const isTied = votes.some((count, code) => code !== winner && count === votes[winner]);
  byId("reason").textContent = model.k === 1
    ? "The class of the nearest row"
    : `${votes[winner]} of ${model.k} votes${isTied ? "; the nearest breaks the tie" : ""}`;
  const commonest = new Set([...sizes.keys()].sort((a, b) => sizes[b] - sizes[a]).slice(0, LISTED_CLASSES));
  const listed = [...votes.keys()].filter((code) => votes[code] || commonest.has(code));
  byId("votes").className = classes.length > 6 ? "many" : "";
  byId("votes").replaceChildren(...listed.map((code) => element("div", votes[code] ? "vote" : "vote none", [
    named(code, { brief: classes.length > 6 }),
    element("div", "bar", [], { "--share": votes[code] / model.k, "--colour": classes[code].colour }),
    element("span", "number", [votes[code]]),
  ])));
}

function drawAmounts(neighbours) {
  byId("reason").textContent = model.k === 1 ? "That of the nearest row" : `The mean of the ${model.k} nearest`;
  const marks = neighbours.map(({ row }) => element("i", "", [], { "--at": `${100 * rampShare(targets[row])}%` }));
  byId("votes").replaceChildren(
    element("div", "ramp", marks, { background: `linear-gradient(to right, ${data.ramp})` }),
    element("div", "ends note", [`≤ ${amount(data.scale[0])}`, `≥ ${amount(data.scale[1])}`].map((end) => element("span", "", [end]))),
  );
}
