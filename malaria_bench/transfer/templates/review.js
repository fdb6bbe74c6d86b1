const PAGE = 50;
const DECIDED = { accept: "accepted", reject: "rejected", correct: "corrected" };
const colours = new Map(review.classes.map(([name, colour]) => [name.toLowerCase(), colour]));
const byId = (id) => document.getElementById(id);
let shown = 0;
let unsaved = false;

function shape(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function paint(figure, panel, boxes) {
  const svg = figure.querySelector("svg");
  const [width, height] = panel.size;
  if (!svg.firstChild) {
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.setAttribute("aria-label", panel.view);
    shape(svg, "image", { href: panel.photo, width, height, preserveAspectRatio: "none" });
    shape(svg, "g", { "font-size": width / 50 });
  }
  const layer = svg.lastChild;
  layer.replaceChildren();
  boxes.forEach(({ class: name, bbox: [x, y, w, h] }, index) => {
    shape(layer, "rect", { x, y, width: w, height: h, stroke: colours.get(name.toLowerCase()), "data-index": index });
    shape(layer, "text", { x, y: Math.max(y - width / 150, width / 50) }).textContent = name;
  });
  figure.querySelector("figcaption").textContent = `${panel.view}, ${width}×${height}, boxes: ${boxes.length}`;
}

function facts(card) {
  if (card.reason) return `No map: ${card.reason}.`;
  const percent = (share, digits) => `${(100 * share).toFixed(digits)}%`;
  return [
    `Certainty ${card.certainty.toFixed(2)}`,
    `${card.route.join(" → ")} (${card.steps.join("; ")})`,
    card.loop_error === null ? "no loop to check" : `loops close within ${percent(card.loop_error, 1)}`,
    `the source shows ${percent(card.coverage, 0)} of this view`,
    `${card.cut.length} cut by the edge, ${card.lost.length} left the view`,
  ].join(" · ");
}

const boxesOf = (card) => card.correction?.boxes ?? card.target.boxes;
const decided = () => review.cards.flatMap((card) => card.correction ?? []);

function refresh(article, card) {
  const decision = card.correction?.decision ?? "";
  article.dataset.decision = decision;
  article.querySelector("h2").textContent = `${card.region}, ${card.view}${decision && `: ${DECIDED[decision]}`}`;
  paint(article.querySelector(".target"), card.target, boxesOf(card));
  byId("count").textContent = `${decided().length} of ${review.cards.length} decided`;
}

function decide(article, card, decision, boxes = boxesOf(card)) {
  const kept = { region: card.region, view: card.view, note: card.correction?.note };
  card.correction = decision ? { ...kept, decision, boxes: decision === "correct" ? boxes : undefined } : null;
  unsaved = true;
  refresh(article, card);
}

function allowDrawing(article, card) {
  const svg = article.querySelector(".target svg");
  const place = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    return [x, y].map((value, axis) => Math.min(Math.max(value, 0), card.target.size[axis]));
  };
  svg.onpointerdown = (down) => {
    if (down.button) return;
    const [x0, y0] = place(down);
    const clicked = down.target.dataset.index;
    const drawn = (event) => {
      const [x, y] = place(event);
      const bbox = [Math.min(x, x0), Math.min(y, y0), Math.abs(x - x0), Math.abs(y - y0)].map((v) => +v.toFixed(2));
      return Math.min(bbox[2], bbox[3]) > card.target.size[0] / 200 ? [{ class: byId("class").value, bbox }] : [];
    };
    svg.setPointerCapture(down.pointerId);
    svg.onpointermove = (event) => paint(svg.parentNode, card.target, [...boxesOf(card), ...drawn(event)]);
    svg.onpointerup = (event) => {
      svg.onpointermove = svg.onpointerup = null;
      if (drawn(event).length) decide(article, card, "correct", [...boxesOf(card), ...drawn(event)]);
      else if (clicked) decide(article, card, "correct", boxesOf(card).filter((_, index) => index !== +clicked));
    };
  };
}

function showMore() {
  for (const card of review.cards.slice(shown, (shown += PAGE))) {
    const article = byId("cards").appendChild(byId("card").content.firstElementChild.cloneNode(true));
    article.querySelector(".facts").textContent = facts(card);
    if (card.source) paint(article.querySelector(".source"), card.source, card.source.boxes);
    for (const button of article.querySelectorAll("button")) button.onclick = () => decide(article, card, button.value);
    article.querySelector("[value=accept]").disabled = Boolean(card.reason);
    allowDrawing(article, card);
    refresh(article, card);
  }
  byId("more").hidden = shown >= review.cards.length;
}

byId("class").append(...review.classes.map(([name]) => new Option(name, name)));
byId("more").onclick = showMore;
byId("save").onclick = () => {
  const text = JSON.stringify({ format_version: review.format_version, fields: decided() }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.json" }).click();
  unsaved = false;
};
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
showMore();
