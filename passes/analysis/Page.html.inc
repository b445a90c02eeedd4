// The page that renderPage fills in. Its script writes only text nodes, never markup.
R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>mil-run</title>
<style>
:root { color-scheme: light dark; --ink: #1c2128; --faint: #656d76; --rule: #dde2e7;
        --paper: #fff; --bad: #c62828; --good: #1a7f37; --s0: #0b63c5; --s1: #c96a00; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e2e8ee; --faint: #98a2ad; --rule: #30363d; --paper: #11151a;
          --bad: #ff7b72; --good: #56d364; --s0: #6cb6ff; --s1: #f0a54a; }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 1080px; margin: 28px auto; padding: 0 16px; }
h1 { font-size: 21px; }
h1, #findings { overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 26px 0 2px; }
#findings { border-left: 4px solid var(--good); padding: 2px 14px; }
#findings.failed { border-color: var(--bad); }
#findings p { margin: 4px 0; }
#findings p:first-child { font-weight: 600; }
#command { padding: 8px 14px; border: 1px solid var(--rule); white-space: pre-wrap;
           overflow-wrap: anywhere; user-select: all; }
.legend span { margin-right: 18px; font-size: 13px; }
.plot { overflow-x: auto; }
.readout, #count { color: var(--faint); font-size: 13px; min-height: 1.5em; margin: 0; }
svg { width: 100%; min-width: 720px; display: block; }
svg text { font-size: 12px; fill: var(--faint); }
input { font: inherit; margin: 6px 12px 6px 0; padding: 2px 8px; }
table { border-collapse: collapse; width: 100%; font-size: 13px; }
th, td { padding: 3px 9px; border-bottom: 1px solid var(--rule); text-align: left; }
td { font-variant-numeric: tabular-nums; }
td.name { font-family: ui-monospace, monospace; overflow-wrap: anywhere; }
th button { all: unset; cursor: pointer; white-space: nowrap; }
th button:focus-visible { outline: 2px solid var(--s0); }
th[aria-sort=ascending] button::after { content: " \25B2"; }
th[aria-sort=descending] button::after { content: " \25BC"; }
.number { text-align: right; }
.bad { color: var(--bad); font-weight: 600; }
</style>
</head>
<body>
<h1></h1>
<div id="findings"></div>
<pre id="command" hidden></pre>
<section id="worst" hidden><h2>The ops that add the most error</h2>
<div class="plot"><table><thead><tr></tr></thead><tbody></tbody></table></div></section>
<noscript>This report needs JavaScript.</noscript>
<section id="curve" hidden><h2>Error against size</h2></section>
<section id="error"><h2></h2></section>
<section id="range"><h2>Largest magnitude along the model</h2></section>
<h2 id="listed"></h2>
<input type="search" placeholder="Filter by name, op or weight" aria-label="Filter"><span id="count"></span>
<div class="plot" id="all"><table><thead><tr></tr></thead><tbody></tbody></table></div>
<script id="data" type="application/json">@DATA@</script>
<script>
"use strict";
const $ = selector => document.querySelector(selector);
const page = JSON.parse($("#data").textContent);
const FP16_MAX = 65504, MOST_ROWS = 500, WORST_ROWS = 8;
const LEFT = 58, RIGHT = 1066, TOP = 22, BOTTOM = 222;
const rows = page.rows.map((row, index) => {
  for (const key in row) if (row[key] === null) row[key] = Infinity;
  return {...row, order: index + 1};
});

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  node.textContent = text;
  return parent.appendChild(node);
}

function spell(value, column) {
  if (typeof value !== "number" || !column.chart || column.chart === "number" || value === 0) return String(value ?? "");
  if (value === Infinity) return "not finite";
  const plain = column.chart === "range" && value >= 1e-3 && value < 1e6;
  return plain ? String(Number(value.toPrecision(5))) : value.toExponential(1);
}

// An empty chart, whose vertical axis runs between two powers of ten.
function drawAxis(section, low, high) {
  const svg = add(section, "div", {class: "plot"}).appendChild(
      document.createElementNS("http://www.w3.org/2000/svg", "svg"));
  svg.setAttribute("viewBox", "0 0 1080 248");
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", section.firstChild.textContent);
  const stroke = (d, color, more) => add(svg, "path", {d, fill: "none", stroke: `var(--${color})`, ...more});
  const y = v => BOTTOM - (BOTTOM - TOP) * Math.max(0, (Math.log10(v) - low) / (high - low));
  for (let power = low; power <= high; power += Math.ceil((high - low) / 8)) {
    stroke(`M${LEFT} ${y(10 ** power)}H${RIGHT}`, "rule");
    add(svg, "text", {x: LEFT - 6, y: y(10 ** power) + 4, "text-anchor": "end"},
        (power === low ? "\u22641e" : "1e") + power);
  }
  return {svg, stroke, y};
}

// Values along the model's depth, on a logarithmic axis that takes in each of `limits`.
function drawChart(kind, limits, lowest) {
  const section = $("#" + kind), series = page.columns.filter(column => column.chart === kind);
  if ((section.hidden = !series.length)) return;
  const legend = add(section, "div", {class: "legend"});
  series.forEach((s, i) => add(legend, "span", {style: `color: var(--s${i})`}, "\u25CF " + s.label));
  const infinite = row => series.some(s => row[s.key] === Infinity);
  if (rows.some(infinite)) add(legend, "span", {style: "color: var(--bad)"}, "\u25A0 not finite");

  let low = Infinity, high = -Infinity;
  const seen = rows.flatMap(row => series.map(s => row[s.key])).concat(limits.map(l => l[0]));
  for (const value of seen.filter(v => v > 0 && v < Infinity)) {
    low = Math.min(low, Math.log10(value));
    high = Math.max(high, Math.log10(value));
  }
  low = Math.max(Math.floor(Math.min(low, -3)), lowest);
  high = Math.ceil(Math.max(high, low) + 0.3);
  const {svg, stroke, y} = drawAxis(section, low, high);
  const x = i => LEFT + (RIGHT - LEFT) * (i + 0.5) / rows.length;
  for (let i = 0; i < rows.length; i += Math.ceil(rows.length / 8))
    add(svg, "text", {x: x(i), y: BOTTOM + 19, "text-anchor": "middle"},
        rows[i].line ? "line " + rows[i].line : "#" + rows[i].order);
  const width = Math.max(2.5, Math.min(8, 900 / rows.length));
  series.forEach((s, index) => {
    const dots = rows.map((row, i) => row[s.key] < Infinity ? `M${x(i)} ${y(row[s.key])}h0` : "");
    stroke(dots.join(""), "s" + index,
           {"stroke-width": index ? width * 0.6 : width, "stroke-linecap": "round"});
  });
  stroke(rows.map((row, i) => infinite(row) ? `M${x(i)} 6v7` : "").join(""), "bad", {"stroke-width": width});
  for (const [value, label] of limits.filter(limit => limit[0] > 0)) {
    stroke(`M${LEFT} ${y(value)}H${RIGHT}`, "faint", {"stroke-dasharray": "6 4"});
    add(svg, "text", {x: RIGHT, y: y(value) - 4, "text-anchor": "end"}, label);
  }
  const culprit = rows.findIndex(row => row.name === page.culprit);
  if (culprit >= 0) stroke(`M${x(culprit)} 6V${BOTTOM}`, "bad");

  const cursor = stroke("", "faint");
  const readout = add(section, "p", {class: "readout"});
  const point = i => {
    const row = rows[i];
    readout.textContent = `${row.op ?? ""} '${row.name}'${row.line ? `, line ${row.line}` : ""}: ` +
        series.map(s => `${s.label} ${spell(row[s.key], s)}`).join(", ");
  };
  if (culprit >= 0) point(culprit);
  svg.onpointermove = event => {
    const box = svg.getBoundingClientRect();
    const share = ((event.clientX - box.left) * 1080 / box.width - LEFT) / (RIGHT - LEFT);
    const i = Math.max(0, Math.min(rows.length - 1, Math.floor(share * rows.length)));
    cursor.setAttribute("d", `M${x(i)} ${TOP}V${BOTTOM}`);
    point(i);
  };
}

// The estimates for each size, and what was measured of the size that was chosen.
function drawCurve() {
  const section = $("#curve"), points = page.curve.filter(point => point[1] > 0);
  if (points.length < 2) return;
  section.hidden = false;
  const legend = add(section, "div", {class: "legend"}), all = points.concat(page.point ? [page.point] : []);
  add(legend, "span", {style: "color: var(--s0)"}, "\u2014 " + page.curveName);
  const powers = all.filter(point => point[1] > 0).map(point => Math.log10(point[1]));
  const high = Math.floor(Math.max(...powers)) + 1;
  const {svg, stroke, y} = drawAxis(section, Math.max(Math.floor(Math.min(...powers)), high - 7), high);
  const largest = 1.04 * Math.max(...all.map(point => point[0])), x = bytes => LEFT + (RIGHT - LEFT) * bytes / largest;
  const [unit, name] = largest > 3e9 ? [1e9, "GB"] : largest > 3e6 ? [1e6, "MB"] : [1e3, "kB"];
  const decade = 10 ** Math.floor(Math.log10(largest / 10));
  const step = decade * [1, 2, 5, 10].find(factor => largest / (decade * factor) <= 10);
  for (let bytes = step; bytes < largest * 0.98; bytes += step)
    add(svg, "text", {x: x(bytes), y: BOTTOM + 19, "text-anchor": "middle"}, `${bytes / unit} ${name}`);
  stroke("M" + points.map(point => `${x(point[0])} ${y(point[1])}`).join("L"), "s0", {"stroke-width": 2});
  if (!page.point) return;
  add(legend, "span", {style: "color: var(--s1)"}, "\u25CF this model, measured on the held-back samples");
  stroke(`M${x(page.point[0])} ${y(page.point[1])}h0`, "s1", {"stroke-width": 10, "stroke-linecap": "round"});
}

const columns = [{key: "name", label: page.rowName}, {key: "op", label: "op"},
                 {key: "weight", label: "nearest weight"}, {key: "line", label: "line"}]
    .filter(column => column.key === "name" || rows.some(row => row[column.key]))
    .concat(page.columns);
const alignment = column => column.chart || column.key === "line" ? "number"
                                                                  : column.key === "op" ? "" : "name";
let sortKey = "order", direction = 1;

function addRow(body, row) {
  const tr = add(body, "tr");
  for (const column of columns) {
    const value = row[column.key], limit = {error: page.tolerance, range: FP16_MAX}[column.chart];
    add(tr, "td", {class: alignment(column) + (value > limit ? " bad" : "")}, spell(value, column));
  }
}

// The op that broke comes first, even if its own error is small, as an underflow's is.
function drawWorst() {
  const rank = row => page.culprit && row.name === page.culprit ? Infinity : Math.min(row[page.ranking], Number.MAX_VALUE);
  const worst = rows.filter(row => rank(row) > 0).sort((a, b) => rank(b) - rank(a));
  $("#worst").hidden = !worst.length;
  for (const column of columns) add($("#worst thead tr"), "th", {class: alignment(column)}, column.label);
  for (const row of worst.slice(0, WORST_ROWS)) addRow($("#worst tbody"), row);
}

function drawTable() {
  const filter = $("input").value.toLowerCase();
  const shown = rows.filter(row => `${row.name} ${row.op} ${row.weight ?? ""}`.toLowerCase().includes(filter));
  const key = row => row[sortKey] ?? "";
  shown.sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b))));
  $("#count").textContent = shown.length > MOST_ROWS
      ? `The first ${MOST_ROWS} of ${shown.length}; sort or filter to see others.`
      : `${shown.length} of ${rows.length}`;
  $("#all tbody").replaceChildren();
  for (const row of shown.slice(0, MOST_ROWS)) addRow($("#all tbody"), row);
}

document.title = $("h1").textContent = page.title;
$("#error h2").textContent = page.errorTitle;
$("#listed").textContent = page.rowName[0].toUpperCase() + page.rowName.slice(1) + "s";
$("#findings").className = page.passed ? "" : "failed";
for (const finding of page.findings) add($("#findings"), "p", {}, finding);
for (const column of columns) {
  const th = add($("#all thead tr"), "th", {class: alignment(column)});
  add(th, "button", {}, column.label).onclick = () => {
    direction = sortKey === column.key ? -direction : column.chart ? -1 : 1;
    sortKey = column.key;
    for (const other of th.parentNode.children) other.removeAttribute("aria-sort");
    th.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    drawTable();
  };
}
$("input").oninput = drawTable;
drawTable();
$("#command").textContent = page.command;
$("#command").hidden = !page.command;
if (page.ranking) drawWorst();
drawCurve();
if (rows.length) {
  drawChart("error", [[page.tolerance, "tolerance"]], -9);
  drawChart("range", [[FP16_MAX, "fp16's largest, 65504"], [2 ** -14, "smallest normal"],
                      [2 ** -24, "smallest above zero"]], -10);
}
</script>
</body>
</html>
)html"
