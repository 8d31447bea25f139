// What the view and the list of rows share. The user's text only ever becomes text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const classes = data.classes ?? [];
const darkMode = matchMedia("screen and (prefers-color-scheme: dark)");

/** To so many significant digits, but with all those before the point. */
function figure(value, digits = 4) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-5)) return Number(value.toPrecision(digits)).toExponential();
  const limit = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return formatter(limit).format(value + 0);
}

const formatters = new Map(); // making one takes far longer than using it
function formatter(options) {
  const key = JSON.stringify(options);
  if (!formatters.has(key)) formatters.set(key, new Intl.NumberFormat("en", options));
  return formatters.get(key);
}

/** A mean or an error of the target, as `Numerals` writes it. */
function amount(value) {
  const { places, has_commas: useGrouping } = data.numerals;
  if (places > 20 || Math.abs(value) >= 1e15) return figure(value);
  return formatter({ maximumFractionDigits: places, useGrouping }).format(value).replace(/^-0$/, "0");
}

/** A number from the table, with enough digits to find it there. */
function cell(value, numerals) {
  const text = figure(value, Math.min(15, Math.max(7, numerals.places + 2 + String(Math.trunc(value)).length)));
  return numerals.has_commas ? text : text.replace(",", "");
}

function percent(share) {
  return share > 0.995 && share < 1 ? ">99%" : share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

function element(tag, className, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  for (const [name, value] of Object.entries(properties)) made.style.setProperty(name, value);
  return made;
}

function rampShare(value) {
  const [low, high] = data.scale;
  return Math.max(0, Math.min(1, (value - low) / (high - low || 1)));
}

function paletteIndex(target) {
  return classes.length ? target : Math.round(rampShare(target) * (data.ramp.length - 1));
}

function colourOf(target) {
  return classes.length ? classes[target].colour : data.ramp[paletteIndex(target)];
}

/** A target's marker, then its name or amount. A `brief` name is for a narrow column. */
function named(target, { brief = false, isMean = false } = {}) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "mark");
  svg.setAttribute("viewBox", "-1.5 -1.5 3 3");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", classes[target]?.shape ?? "M-1,0a1,1 0 0 0 2,0a1,1 0 0 0 -2,0");
  path.setAttribute("fill", colourOf(target));
  svg.append(path);
  const own = classes[target];
  const text = own ? own[brief ? "brief" : "name"] : isMean ? amount(target) : cell(target, data.numerals);
  return Object.assign(element("div", own ? "named" : "named amount", [svg, element("span", "", [text])]), { title: own?.name ?? "" });
}
