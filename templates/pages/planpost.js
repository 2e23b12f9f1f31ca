// Every page works without this. It follows a run, and adds a few conveniences.
"use strict";

const find = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

// Results still arrive for a moment after a run's last component has finished.
const SETTLING_MS = 10_000;
let lastLive = -Infinity;
let shown = find("main").textContent;

async function follow() {
  while (find("main").dataset.version) {
    const main = find("main");
    const log = find("#log");
    if ("live" in main.dataset) lastLive = performance.now();
    const running = performance.now() - lastLive < SETTLING_MS;
    await pause(log || running ? 1 : 5);
    if (document.hidden || (!log && document.activeElement.matches("input, select"))) continue;
    const fresh = await fetchNewer(main.dataset.version, log);
    if (fresh === undefined) continue;
    if (fresh && log) extend(fresh);
    else if (fresh?.textContent === shown) main.dataset.version = fresh.dataset.version;
    else if (fresh && running) swap(fresh);
    else {
      // A plan that someone is reading is never replaced under them.
      find("#news").hidden = false;
      return;
    }
  }
}

// Undefined when there is no news, and null when this page may no longer be seen.
async function fetchNewer(version, log) {
  const url = new URL(location.href);
  if (log) url.searchParams.set("after", log.dataset.latest);
  try {
    const answer = await fetch(url, { headers: { "Planpost-Seen": version } });
    if (answer.status === 204 || answer.status >= 500) return undefined;
    return answer.ok ? find("main", new DOMParser().parseFromString(await answer.text(), "text/html")) : null;
  } catch {
    return undefined; // the server may be restarting
  }
}

function extend(fresh) {
  const log = find("#log");
  const more = find("#log", fresh);
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  for (const line of [...more.children]) log.append(line);
  log.dataset.latest = more.dataset.latest;
  find("main").dataset.version = fresh.dataset.version;
  find("#heading").replaceWith(find("#heading", fresh));
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function swap(fresh) {
  const key = (details) =>
    [find(":scope > header h3", details.closest(".card")), find(".address", details) ?? find("summary", details)]
      .map((part) => part?.textContent)
      .join();
  shown = fresh.textContent;
  const open = new Map(all("main details").map((details) => [key(details), details.open]));
  for (const details of all("details", fresh)) details.open = open.get(key(details)) ?? details.open;
  find("main").replaceWith(fresh);
  labelFold();
}

function labelFold() {
  const button = find("#fold");
  if (!button) return;
  button.hidden = !find("details.change");
  button.textContent = find("details.change:not([open])") ? "Unfold all" : "Fold all";
}

document.addEventListener("click", ({ target }) => {
  if (target.id !== "fold") return;
  const open = Boolean(find("details.change:not([open])"));
  for (const details of all("details.change")) details.open = open;
});
document.addEventListener("toggle", labelFold, true);
document.addEventListener("change", ({ target }) => target.matches("select") && target.form.submit());

function highlight({ target }) {
  const name = target.closest(".graph g")?.dataset.name;
  for (const line of all(".graph path")) line.classList.toggle("lit", [line.dataset.from, line.dataset.to].includes(name));
}

if (find(".graph")) for (const event of ["mouseover", "focusin"]) document.addEventListener(event, highlight);
find(".graph .focus")?.scrollIntoView({ block: "nearest", inline: "center" });
find("#log")?.scrollTo(0, find("#log").scrollHeight);
labelFold();
follow();
