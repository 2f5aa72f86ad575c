// Pieces that several views share.

import { post, redraw, refresh } from "./api.js";
import { h } from "./dom.js";
import { ago, clock, number, plain } from "./words.js";

export const PAGE = 50;
const MOST = 500;
const TONES = {
  good: ["running", "ok", "processed", "exactly_once"],
  warn: ["retrying", "pausing", "paused", "held", "staged"],
  bad: ["failed", "error", "unknown", "parked", "may_lose"],
};

export function pill(word, title) {
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "calm";
  return h(`span.pill.${tone}`, { title }, plain(word));
}

export function link(view, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null)));
  return `#/${view}${query && `?${query}`}`;
}

export const time = (moment) => h("time", { datetime: moment, title: clock(moment) }, ago(moment));
export const empty = (title, ...more) => h("div.empty", h("h2", title), h("p", more));
export const callout = (tone, ...children) => h(`div.callout.${tone}`, children);
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
export const commands = (lines) => lines.map((line) => h("pre.command", line));

export function heading(title, about, ...tools) {
  return h("header.heading", h("div", h("h1", { tabindex: -1 }, title), h("p", about)), tools);
}

/** What `watch` gave: the drawing of its data, under its error if it has one. */
export function loaded({ data, error }, draw) {
  return [
    error &&
      h(
        "div.callout.bad",
        { key: "error", role: "alert" },
        h("p", error),
        data && h("p", "What follows may be out of date."),
      ),
    data ? draw(data) : !error && h("p.loading", "Loading…"),
  ];
}

/** A column's name ends in # if it holds numbers. A row is [key, ...cells]. */
export function table(columns, rows) {
  const kind = (index) => (columns[index].endsWith("#") ? ".figure" : "");
  const names = columns.map((name) => name.replace("#", ""));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        names.map((name, index) => h(`th${kind(index)}`, { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      rows.map(([key, ...cells]) =>
        h(
          "tr",
          { key },
          cells.map((cell, index) =>
            h(`td${kind(index)}`, { "data-name": names[index] }, cell ? h("div", cell) : null),
          ),
        ),
      ),
    ),
  );
}

export function statusTabs(view, route, counts, statuses) {
  const tab = (status, label, count) =>
    h(
      "a",
      { href: link(view, { map: route.map, status }), "aria-current": route.status === status && "true" },
      label,
      h("span", number(count)),
    );
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return h(
    "nav.tabs",
    { "aria-label": "Status" },
    tab(undefined, "all", total),
    statuses.map((status) => tab(status, plain(status), counts[status] ?? 0)),
  );
}

export const countOf = (route) => Math.min(Math.max(parseInt(route.count) || PAGE, 1), MOST);

export function showMore(view, route, command) {
  const count = countOf(route);
  return count < MOST
    ? h(
        "p.more",
        h("a.button", { href: link(view, { ...route, count: Math.min(count * 4, MOST) }) }, "Show more"),
      )
    : h("p.more", "For the rest, run ", h("code", command));
}

let fading;

function tell(tone, text) {
  const notice = document.getElementById("notice");
  const dismiss = () => notice.replaceChildren();
  notice.replaceChildren(callout(tone, h("p", text), h("button", { onclick: dismiss }, "Dismiss")));
  clearTimeout(fading);
  if (tone === "good") fading = setTimeout(dismiss, 8000);
}

const busy = new Set();

/** A button that runs `work` once at a time, and reports what it returns or throws. */
export function action(label, work, { id = label, kind = "plain", ...attributes } = {}) {
  const onclick = async () => {
    if (busy.has(id)) return;
    busy.add(id);
    redraw();
    try {
      const outcome = await work();
      if (outcome) tell("good", outcome);
    } catch (error) {
      tell("bad", error.message);
    }
    busy.delete(id);
    refresh();
  };
  // Not `disabled`, which would throw the keyboard's focus away.
  return h(
    `button.${kind}`,
    { key: id, onclick, "aria-disabled": busy.has(id) && "true", ...attributes },
    label,
  );
}

export const posting = (path, body, outcome) => () => post(path, body).then(() => outcome);

/** Resolves to the dialog's fields, or to null if the operator backs out. */
export function ask(title, label, ...children) {
  const dialog = document.getElementById("question");
  const form = h(
    "form",
    { method: "dialog" },
    h("h2", { id: "question-title" }, title),
    children,
    h("div.buttons", h("button", { autofocus: "" }, "Cancel"), h("button.primary", { value: "yes" }, label)),
  );
  dialog.replaceChildren(form);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () =>
      resolve(dialog.returnValue === "yes" ? Object.fromEntries(new FormData(form)) : null);
  });
}
