const byId = id => document.getElementById(id);
const AT_FIRST = 48, CLOSEST = 4;  // parts shown until all are asked for; and of those that are judged rightly
const DIGITS = 4, STEP = 10 ** -DIGITS;
let tried = data.threshold;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function picture(part, tag, withHeat) {
  const frame = element("img", { alt: part.name, src: `data:image/jpeg;base64,${part.frame}` });
  const heat = element("img", { className: "heat", alt: "", src: `data:image/png;base64,${part.heat}` });
  return element(tag, { className: "picture" }, frame, ...(withHeat ? [heat] : []));
}

function link(part) {
  const path = part.name.toWellFormed().split("/").map(encodeURIComponent).join("/");
  return element("a", { href: `${data.root}/${path}`, target: "_blank" }, part.name);
}

function enlarge(part) {
  byId("large").replaceChildren(picture(part, "div", false), picture(part, "div", true));
  byId("large-name").replaceChildren(link(part), ` scores ${part.score.toFixed(DIGITS)}.`);
  byId("enlarged").showModal();
}

function card(part) {
  const figure = element("figure", {}, element("figcaption", {}, element("b", {}, part.score.toFixed(DIGITS)), " ", link(part)));
  if (part.frame) {
    figure.prepend(picture(part, "button", true));
    figure.firstChild.addEventListener("click", () => enlarge(part));
  }
  return figure;
}

function section(name, heading, parts, most) {
  const cards = element("div", { className: `cards ${name}` }, ...parts.slice(0, most).map(card));
  const all = element("button", {}, `Show all ${parts.length}`);
  all.addEventListener("click", () => { cards.replaceChildren(...parts.map(card)); all.remove(); });
  return [element("h3", {}, heading), cards, ...(parts.length > most ? [all] : [])];
}

// Both lists are sorted so that the wrong verdicts come first, at any threshold.
function wrongAt(threshold) {
  return [data.good.filter(part => part.score > threshold), data.bad.filter(part => part.score <= threshold)];
}

function list(place, threshold, most) {
  const [rejects, escapes] = wrongAt(threshold);
  const closest = [...data.bad.slice(escapes.length).slice(0, CLOSEST), ...data.good.slice(rejects.length).slice(0, CLOSEST)];
  place.replaceChildren(
    ...(data.bad.length ? section("escapes", `Escapes at ${threshold}: ${escapes.length || "none"}`, escapes, most) : []),
    ...section("rejects", `False rejects at ${threshold}: ${rejects.length || "none"}`, rejects, most),
    ...(closest.length ? section("closest", "Judged rightly, but nearest to the threshold", closest, most) : []),
  );
}

function show(threshold, typing = false) {
  tried = threshold;
  const [rejects, escapes] = wrongAt(threshold);
  const texts = { rejects: rejects.length, escapes: escapes.length, command: `${data.command} ${threshold}` };
  for (const [id, text] of Object.entries(texts)) byId(id)?.replaceChildren(text);
  for (const each of document.querySelectorAll(".tried")) each.textContent = threshold;
  document.querySelectorAll("td.kind").forEach((cell, row) => {
    cell.textContent = escapes.filter(part => part.kind === data.kinds[row]).length;
  });
  byId("slider").value = threshold;
  if (!typing) byId("typed").value = threshold;
  byId("marker").setAttribute("transform", `translate(${500 * threshold})`);
  byId("point")?.setAttribute("cx", rejects.length / data.good.length);
  byId("point")?.setAttribute("cy", 1 - escapes.length / data.bad.length);
  for (const id of ["marker", "point"]) byId(id)?.setAttribute("visibility", threshold === data.threshold ? "hidden" : "visible");
  list(byId("tried-parts"), threshold, AT_FIRST);
}

// To the nearest threshold at which one more part passes, or one more is rejected.
function step(up) {
  const scores = [...data.good, ...data.bad].map(part => part.score);
  const beyond = scores.filter(score => (score > tried) === up);
  if (!beyond.length) return;
  const passing = Math.ceil(beyond.reduce((a, b) => (up ? Math.min(a, b) : Math.max(a, b))) / STEP) * STEP;
  show(Math.min(Math.max(Number((up ? passing : passing - STEP).toFixed(DIGITS)), 0), Number(byId("slider").max)));
}

byId("slider").addEventListener("input", event => show(Number(event.target.value)));
byId("typed").addEventListener("input", ({ target }) => {
  const value = Number(target.value.replace(",", "."));
  const valid = target.value.trim() !== "" && value >= 0 && value <= Number(byId("slider").max);
  byId("invalid").hidden = valid;
  if (valid) show(value, true);
});
byId("lower").addEventListener("click", () => step(false));
byId("higher").addEventListener("click", () => step(true));
byId("reset").addEventListener("click", () => show(data.threshold));
list(byId("own-parts"), data.threshold, Infinity);
show(data.threshold);
