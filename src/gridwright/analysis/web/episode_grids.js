// Draws each step's grid in SVG as it scrolls into view. Places are percentages, so a picture fits any width.
"use strict";

const VOLTAGE_COLOURS = [[0.7, "#7a1414"], [0.82, "#dd4b39"], [0.9, "#f5a94e"], [0.96, "#f3e6b0"], [1, "#bfdde6"], [1.1, "#25589c"]];
const BAND_PU = [0.95, 1.05];
const MANY_BUSES = 400;
const SHAPES = {
  circle: (r) => `M${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`,
  square: (r) => `M${-r} ${-r}H${r}V${r}H${-r}z`,
  diamond: (r) => `M${-r} 0L0 ${-r}L${r} 0L0 ${r}z`,
  triangle: (r) => `M${-r} ${r}L0 ${-r}L${r} ${r}z`,
};

function add(parent, name, attributes = {}, text = "") {
  const isHtml = ["div", "p", "span"].includes(name);
  const element = isHtml ? document.createElement(name) : document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// `words` are shown when the pointer rests on the marker.
function marker(svg, kind, shape, radius, [x, y], words) {
  const path = add(add(svg, "svg", { x, y, class: kind }), "path", { d: SHAPES[shape](radius) });
  if (words) add(path, "title", {}, words);
  return path;
}

function line(svg, kind, [x1, y1], [x2, y2]) {
  add(svg, "line", { class: kind, x1, y1, x2, y2 });
}

// Each entry is a marker's kind, shape and radius, and its name.
function legend(panel, entries) {
  const row = add(panel, "p", { class: "key" });
  for (const [kind, shape, radius, name] of entries) {
    const entry = add(row, "span", {}, name);
    const sample = add(entry, "svg");
    entry.prepend(sample);
    marker(sample, kind, shape, radius, ["50%", "50%"]);
  }
}

// The values' range with a margin, round numbers inside it, and the place of a value along it.
function axis(values, { upwards = false, leastStep = 0 } = {}) {
  const known = values.filter(Number.isFinite);
  const [least, most] = [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))];
  const margin = (most - least || 1) * 0.05;
  const [low, high] = [least - margin, most + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = Math.max([1, 2, 5, 10].map((factor) => factor * power).find((each) => (high - low) / each <= 5), leastStep);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) ticks.push(Number((count * step).toPrecision(12)));
  return { ticks, at: (value) => `${(100 * (upwards ? high - value : value - low)) / (high - low)}%` };
}

// Draws a chart's titles, ticks and rules. Gives its SVG, and the function that places a point in it.
function chart(panel, [xTitle, xs], [yTitle, ys]) {
  const [across, up] = [axis(xs, { leastStep: 1 }), axis(ys, { upwards: true })];
  add(panel, "span", { class: "y-title" }, yTitle);
  const svg = add(panel, "svg", { class: "axes", role: "img", "aria-label": `${yTitle} by ${xTitle}` });
  add(panel, "span", { class: "x-title" }, xTitle);
  for (const tick of across.ticks) {
    line(svg, "tick", [across.at(tick), 0], [across.at(tick), "100%"]);
    add(svg, "text", { x: across.at(tick), y: "100%", dy: 13, "text-anchor": "middle" }, tick);
  }
  for (const tick of up.ticks) {
    line(svg, "tick", [0, up.at(tick)], ["100%", up.at(tick)]);
    add(svg, "text", { x: -4, y: up.at(tick), dy: 4, "text-anchor": "end" }, tick);
  }
  return [svg, (x, y) => [across.at(x), up.at(y)]];
}

function voltageColour(vmPu) {
  if (vmPu === null) return "var(--card)";
  const above = VOLTAGE_COLOURS.findIndex(([stop]) => stop >= vmPu);
  if (above <= 0) return VOLTAGE_COLOURS.at(above)[1];
  const [[low, lowColour], [high, highColour]] = VOLTAGE_COLOURS.slice(above - 1);
  return `color-mix(in srgb, ${lowColour}, ${highColour} ${Math.round((100 * (vmPu - low)) / (high - low))}%)`;
}

function voltageScale(panel) {
  const [low, high] = [VOLTAGE_COLOURS[0][0], VOLTAGE_COLOURS.at(-1)[0]];
  const stops = VOLTAGE_COLOURS.map(([stop, colour]) => `${colour} ${(100 * (stop - low)) / (high - low)}%`);
  const scale = add(panel, "div", { class: "voltages", style: `--colours: ${stops}` });
  for (const label of ["1.1 pu", "1.0", "0.9", "0.8", "0.7"]) add(scale, "span", {}, label);
}

const busWords = (bus, vmPu) => `bus ${bus}: ${vmPu === null ? "no voltage" : `${vmPu.toFixed(3)} pu`}`;

function toggleZoom({ currentTarget: canvas, clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  canvas.classList.toggle("zoomed");
  canvas.scrollLeft = ((clientX - box.left) / box.width) * canvas.scrollWidth - box.width / 2;
  canvas.scrollTop = ((clientY - box.top) / box.height) * canvas.scrollHeight - box.height / 2;
}

function drawNetwork(panel, diagram, scene) {
  legend(panel, [["bus", "square", 4, "generator"], ["weak", "circle", 6, "weakest buses"], ["moved", "diamond", 7, "moved device"]]);
  const canvas = add(panel, "div", { class: "canvas" });
  canvas.addEventListener("click", toggleZoom);
  voltageScale(panel);
  const svg = add(canvas, "svg", { role: "img", "aria-label": "The network, coloured by voltage" });
  const [across, up] = [axis(diagram.x), axis(diagram.y, { upwards: true })];
  const places = new Map(diagram.buses.map((bus, index) => [bus, [across.at(diagram.x[index]), up.at(diagram.y[index])]]));
  const isDrawn = (bus) => places.has(bus);
  for (const [from, to] of diagram.branches.filter((ends) => ends.every(isDrawn))) line(svg, "branch", places.get(from), places.get(to));
  const [generators, radius] = [new Set(diagram.gen_buses), diagram.buses.length > MANY_BUSES ? 2 : 4.5];
  diagram.buses.forEach((bus, index) => {
    const [shape, vmPu] = [generators.has(bus) ? "square" : "circle", scene.vm_pu[index]];
    marker(svg, "bus", shape, radius, places.get(bus), busWords(bus, vmPu)).style.fill = voltageColour(vmPu);
  });
  for (const bus of scene.weak_buses.filter(isDrawn)) marker(svg, "weak", "circle", 8, places.get(bus));
  for (const bus of scene.moved_buses.filter(isDrawn)) marker(svg, "moved", "diamond", 13, places.get(bus));
}

function drawProfile(panel, diagram, scene, start) {
  const series = [["start", 3, start], ["now", 1.8, scene]];
  legend(panel, series.map(([name, radius]) => [name, "circle", radius + 1, name]));
  const [svg, place] = chart(panel, ["bus", diagram.buses], ["voltage (pu)", [...start.vm_pu, ...scene.vm_pu, ...BAND_PU]]);
  const [bottom, top] = BAND_PU.map((vmPu) => place(0, vmPu)[1]);
  svg.prepend(add(svg, "rect", { class: "band", y: top, width: "100%", height: `${parseFloat(bottom) - parseFloat(top)}%` }));
  for (const [name, radius, { vm_pu }] of series) {
    diagram.buses.forEach((bus, index) => {
      if (vm_pu[index] !== null) marker(svg, name, "circle", radius, place(bus, vm_pu[index]), busWords(bus, vm_pu[index]));
    });
  }
}

function drawLoadability(panel, data, count) {
  const reached = data.scenes.slice(0, count + 1).map((scene) => scene.loadability);
  const best = [null, ...data.best_loadability.slice(0, count)];
  legend(panel, [["best", "triangle", 4, "best move"], ["now", "circle", 3, "reached"]]);
  const [svg, place] = chart(panel, ["slot", [0, count, data.slots]], ["loadability", [...reached, ...best, 1]]);
  line(svg, "goal", [0, place(0, 1)[1]], ["100%", place(0, 1)[1]]);
  reached.slice(1).forEach((value, slot) => line(svg, "now", place(slot, reached[slot]), place(slot + 1, value)));
  for (const [kind, shape, radius, values] of [["best", "triangle", 4, best], ["now", "circle", 2.5, reached]]) {
    values.forEach((value, slot) => {
      if (value !== null) marker(svg, kind, shape, radius, place(slot, value), `slot ${slot}: ${value.toFixed(6)}`);
    });
  }
}

const inView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inView.unobserve(target);
    const data = JSON.parse(document.getElementById(`side-${target.dataset.side}`).dataset.plots);
    const count = Math.min(Number(target.dataset.slot), data.scenes.length - 1);
    drawNetwork(target.querySelector(".network"), data.diagram, data.scenes[count]);
    drawProfile(target.querySelector(".profile"), data.diagram, data.scenes[count], data.scenes[0]);
    drawLoadability(target.querySelector(".loadability"), data, count);
  }
}, { rootMargin: "200px" });

function watchGrids() {
  document.querySelectorAll("figure.grid:not(:has(svg))").forEach((figure) => inView.observe(figure));
}

watchGrids();
document.addEventListener("gridwright:updated", watchGrids);
