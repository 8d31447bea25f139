// The full model's rows: a list to choose from, and the chosen one beside its neighbours.
"use strict";

const PAGE = 50; // lines that the list gains at a time
const ALIKE = 0.25, APART = 1; // differences between numbers, in standard deviations
const cases = data.cases;
let listed = [], chosenCase; // a case's `row` and `voters` are places in `cases.lines` and so on

const truthOf = (own) => cases.targets[own.row];
const isMistake = (own) => truthOf(own) !== own.prediction;

function list(which, cellOfMatrix) {
  const inCell = (own) => String([truthOf(own), own.prediction].map((code) => classes[code].line)) === cellOfMatrix;
  const filters = { held: () => true, wrong: isMistake, cell: inCell };
  listed = which === "suspects" ? cases.suspects : cases.held.filter(filters[which]);
  byId("which").value = which;
  byId("cell-option").hidden = which !== "cell";
  byId("guess-head").textContent = which === "suspects" ? "Neighbours" : "Predicted";
  byId("size-head").textContent = which === "suspects" ? "Agree" : classes.length ? "Sure" : "Error";
  byId("rows-list").tBodies[0].replaceChildren();
  byId("rows-list").parentNode.scrollTop = 0;
  extendList(PAGE);
  choose(listed[0]);
}

function extendList(count) {
  const body = byId("rows-list").tBodies[0];
  body.append(...listed.slice(body.rows.length, count).map((own) => {
    const error = truthOf(own) - own.prediction;
    const line = element("tr", "", [
      element("td", "number", [element("button", "link", [cases.lines[own.row]])]),
      element("td", "", [named(truthOf(own), { brief: true })]),
      element("td", "", [named(own.prediction, { brief: true, isMean: true })]),
      element("td", "number", [classes.length ? percent(own.sure) : `${error > 0 ? "+" : ""}${amount(error)}`]),
    ]);
    line.addEventListener("click", () => choose(own));
    return line;
  }));
  byId("more").hidden = body.rows.length === listed.length;
  byId("count").textContent = `${figure(listed.length)} row${listed.length === 1 ? "" : "s"}`;
}

function choose(own) {
  chosenCase = own;
  [...byId("rows-list").tBodies[0].rows].forEach((line, at) => line.setAttribute("aria-current", listed[at] === own));
  byId("case-title").textContent = own ? `${data.unit} ${cases.lines[own.row]}` : "There are no such rows.";
  byId("case-words").textContent = own ? describe(own) : "";
  byId("comparison").replaceChildren(...(own ? comparison(own) : []));
  const ring = byId("ring");
  if (!ring || !own) return;
  const [across, down] = onResiduals(own);
  Object.assign(ring.style, { left: `${100 * across}%`, top: `${100 * down}%` });
}

function describe(own) {
  const [truth, guess] = [truthOf(own), own.prediction].map((each) => classes[each]?.name ?? amount(each));
  if (!own.shares) return `It is labelled ${truth}, but ${percent(own.sure)} of its ${own.voters.length} nearest rows are ${guess}.`;
  const said = classes.length
    ? `It is ${truth}, and was ${isMistake(own) ? `predicted to be ${guess}` : "predicted so"}, with a probability of ${percent(own.sure)}.`
    : `Its ${data.target} is ${truth}, and was predicted to be ${guess}.`;
  const held = own.shares.reduce((sum, share) => sum + share, 0);
  if (!held) return `${said} It has nothing to be compared by, so no row had a vote.`;
  const who = own.voters.length === 1 ? "This neighbour holds" : `These ${own.voters.length} neighbours hold`;
  return `${said} ${who} ${held > 0.9995 ? "all of the vote" : `${percent(held)} of the vote; other rows hold ${percent(1 - held)}`}.`;
}

/** The lines of a table with a column for the row, and one for each of its neighbours. */
function comparison(own) {
  const every = [own.row, ...own.voters];
  const line = (name, contents, looks = []) => element("tr", "", [
    Object.assign(element("th", "", [name]), { scope: "row" }),
    ...contents.map((content, at) => element("td", at ? looks[at] ?? "" : "own", [content])),
  ]);
  const head = ["", "This row", ...own.voters.map((_, rank) => `Neighbour ${rank + 1}`)];
  return [
    element("thead", "", [element("tr", "", head.map((text) => Object.assign(element("th", "", [text]), { scope: "col" })))]),
    element("tbody", "", [
      line(data.unit, every.map((row) => cases.lines[row])),
      line(data.target, every.map((row) => named(cases.targets[row], { brief: true }))),
      ...(own.shares ? [line("Share of the vote", ["", ...own.shares.map(percent)])] : []),
      line("Distance", ["", ...own.distances.map((distance) => figure(distance, 3))]),
    ]),
    element("tbody", "", cases.columns.map((column) => {
      const cells = every.map((row) => column.values[row]);
      const texts = cells.map((each) => (each === null ? "–" : column.numerals ? cell(each, column.numerals) : each));
      return line(column.name, texts, cells.map((each) => likeness(column, cells[0], each)));
    })),
  ];
}

function likeness(column, own, other) {
  if (own === null || other === null || column.isId) return "";
  if (own === other) return "alike";
  if (!column.numerals) return column.isCategory ? "apart" : "";
  const gap = Math.abs(own - other) / column.deviation;
  return gap < ALIKE ? "alike" : gap > APART ? "apart" : "";
}

/** A row's place on the chart of residuals, as shares of its width and height. */
function onResiduals(own) {
  return [own.prediction, truthOf(own) - own.prediction].map((value, at) => {
    const [start, step] = cases.chart[at];
    return start + step * value;
  });
}

function goToList() {
  byId("cases").scrollIntoView();
  byId("rows-list").querySelector("[aria-current=true] button")?.focus({ preventScroll: true });
}

for (const button of document.querySelectorAll("#matrix button")) {
  button.addEventListener("click", () => {
    byId("cell-option").textContent = button.title;
    list("cell", button.dataset.cell);
    goToList();
  });
}
byId("to-suspects")?.addEventListener("click", () => {
  list("suspects");
  goToList();
});
if (cases.chart) {
  byId("to-worst").addEventListener("click", () => {
    list("held");
    goToList();
  });
  byId("residuals").addEventListener("click", (event) => {
    const box = byId("residuals").getBoundingClientRect();
    const gap = (own) => {
      const [across, down] = onResiduals(own);
      return Math.hypot(box.left + across * box.width - event.clientX, box.top + down * box.height - event.clientY);
    };
    const nearest = cases.held.reduce((best, own) => (gap(own) < gap(best) ? own : best));
    list("held");
    extendList(listed.indexOf(nearest) + PAGE);
    choose(nearest);
    byId("rows-list").querySelector("[aria-current=true]").scrollIntoView({ block: "center" });
    goToList();
  });
}
byId("which").addEventListener("change", () => list(byId("which").value));
byId("more").addEventListener("click", () => {
  extendList(byId("rows-list").tBodies[0].rows.length + PAGE);
  choose(chosenCase);
});
list(byId("which").options[0].value);
