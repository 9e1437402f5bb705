"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : !numeric;
  all("[aria-sort]", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // empty ones last
    const order = numeric
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    return ascending ? order : -order;
  });
  table.tBodies[0].append(...rows);
}

// One stop of the Tab key for all the items, and the arrow keys between them.
function makeBrowsable(items, show, hide) {
  items.forEach((item, place) => {
    item.tabIndex = place ? -1 : 0;
    for (const event of ["pointerenter", "focus"]) item.addEventListener(event, () => show(item));
    item.addEventListener("blur", hide);
    item.addEventListener("pointerleave", () =>
      items.includes(document.activeElement) ? show(document.activeElement) : hide(),
    );
    item.addEventListener("keydown", (event) => {
      const onward = getComputedStyle(item).direction === "rtl" ? -1 : 1;
      const places = { ArrowRight: place + onward, ArrowLeft: place - onward, Home: 0, End: items.length - 1 };
      const next = items[places[event.key]];
      if (!next || event.altKey) return;
      event.preventDefault();
      [item.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
    });
  });
}

// Names go where they cover no point and no other name, those of unbeaten encoders first.
function placeNames(plot) {
  const points = [...all(".point.on-front", plot).reverse(), ...all(".point:not(.on-front)", plot)];
  const taken = all(".dot", plot).map((circle) => circle.getBBox());
  const overlap = (a, b) =>
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const { width } = plot.getBoundingClientRect();
  const spots = [["end", -7, -8], ["start", 7, -8], ["start", 7, 15], ["end", -7, 15], ["middle", 0, -11]];
  for (const point of points) {
    const name = point.querySelector("text");
    const boxAt = ([anchor, dx, dy]) => {
      Object.entries({ "text-anchor": anchor, dx, dy }).forEach((pair) => name.setAttribute(...pair));
      return name.getBBox();
    };
    const inside = spots.filter((spot) => {
      const box = boxAt(spot);
      return box.x >= 0 && box.x + box.width <= width;
    });
    const free = inside.find((spot) => !taken.some((other) => overlap(boxAt(spot), other)));
    const box = boxAt(free ?? inside[0] ?? spots.at(-1));
    point.classList.toggle("named", Boolean(free));
    if (free) taken.push(box);
  }
}

// High weights glow, which shows on a dark photo too. The rest is shaded, as is what a crop left out.
function showAttention(word, canvas, resize) {
  const weights = Uint8Array.from(atob(word.dataset.map), (letter) => letter.charCodeAt(0));
  const side = Math.round(Math.sqrt(weights.length));
  if (side * side !== weights.length) return;
  const { naturalWidth: width, naturalHeight: height } = canvas.previousElementSibling;
  const light = Object.assign(document.createElement("canvas"), { width: side, height: side });
  const pixels = new ImageData(side, side);
  weights.forEach((weight, region) => pixels.data.set([255, 150, 0, weight], 4 * region));
  light.getContext("2d").putImageData(pixels, 0, 0);
  const square = { crop: Math.min(width, height), pad: Math.max(width, height) }[resize];
  const [across, down] = [square ?? width, square ?? height];
  const pen = Object.assign(canvas, { width, height, hidden: false }).getContext("2d");
  pen.fillStyle = "rgb(0 0 0 / 60%)";
  pen.fillRect(0, 0, width, height);
  for (const [globalCompositeOperation, globalAlpha] of [["destination-out", 1], ["source-over", 0.5]]) {
    Object.assign(pen, { globalCompositeOperation, globalAlpha });
    pen.drawImage(light, (width - across) / 2, (height - down) / 2, across, down);
  }
}

function pickOut(button) {
  const curves = button.closest(".curves");
  const wanted = button.getAttribute("aria-pressed") !== "true";
  for (const other of all("button", curves)) other.setAttribute("aria-pressed", wanted && other === button);
  for (const line of all(".plot polyline", curves)) {
    line.classList.toggle("dimmed", wanted && line.dataset.name !== button.dataset.name);
  }
}

// Not every browser opens a folded part for a link into it.
function unfoldTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const part = target?.closest("details");
  if (!part || part.open) return;
  part.open = true;
  target.scrollIntoView();
}

document.documentElement.classList.add("with-scripts");
if (matchMedia("(min-width: 60rem)").matches) all("[data-open-when-wide]").forEach((part) => (part.open = true));
addEventListener("hashchange", unfoldTarget);
unfoldTarget();
for (const button of all("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
  // A browser would leave it half under the fixed column.
  button.addEventListener("focus", () => button.scrollIntoView({ block: "nearest", inline: "nearest" }));
}
for (const button of all(".legend button")) button.addEventListener("click", () => pickOut(button));
for (const readout of all(".readout")) {
  const plot = readout.parentElement.querySelector(".plot");
  const describe = (point) => (readout.textContent = point.getAttribute("aria-label"));
  makeBrowsable(all(".point", plot), describe, () => (readout.textContent = ""));
  new ResizeObserver(() => placeNames(plot)).observe(readout.parentElement);
  // A chart that was never unfolded has had no size to observe.
  addEventListener("beforeprint", () => placeNames(plot));
}
for (const caption of all(".caption")) {
  const canvas = caption.closest(".card").querySelector("canvas");
  if (!canvas) continue;
  const show = (word) => showAttention(word, canvas, caption.dataset.resize);
  makeBrowsable(all("[data-map]", caption), show, () => (canvas.hidden = true));
}
