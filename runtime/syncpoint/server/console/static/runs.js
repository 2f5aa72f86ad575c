// The history of runs.

import { watch } from "./api.js";
import { h } from "./dom.js";
import { countOf, empty, facts, heading, link, loaded, pill, showMore } from "./parts.js";
import { clock, counted, duration, number, plain } from "./words.js";

export function drawRuns(maps, route) {
  const onchange = ({ target }) => (location.hash = link("runs", { map: target.value || null }));
  const options = maps.map(({ name }) =>
    h("option", { key: name, value: name, selected: name === route.map && "" }, name),
  );
  const choice = h(
    "label.choice",
    "Map",
    h("select", { onchange }, h("option", { value: "" }, "All maps"), options),
  );
  return [
    heading("Runs", "The latest first. A run is listed once it has ended.", choice),
    loaded(watch("runs", { map: route.map, count: countOf(route) }, 3), ({ runs, more }) =>
      runs.length
        ? [
            h("div.panel.list", runs.map(drawRun)),
            more && showMore("runs", route, "syncpoint history -n all"),
          ]
        : empty(
            "No run has ended yet",
            "A run starts when a map's inputs have messages, or on its schedule.",
          ),
    ),
  ];
}

function tally(counts) {
  const parts = Object.entries(counts).filter(([fate, count]) => count && fate !== "bytes");
  return parts.map(([fate, count]) => `${number(count)} ${plain(fate)}`).join(", ") || "nothing";
}

function drawRun(run) {
  const sum = (cards, fate) => Object.values(cards).reduce((total, counts) => total + counts[fate], 0);
  const totals = {
    read: sum(run.inputs, "read"),
    written: sum(run.outputs, "written"),
    rejected: sum(run.inputs, "rejected"),
  };
  const warnings = run.warnings.length ? `, ${counted(run.warnings.length, "warning")}` : "";
  return h(
    "details",
    { key: run.run },
    h(
      "summary.run",
      h("time", clock(run.started)),
      h("strong", run.map),
      h("span.status", pill(run.status)),
      h("span.gist", run.error ?? tally(totals) + warnings),
      h("span.figure", duration(run.seconds)),
    ),
    h(
      "div.inside",
      run.error && h("pre.reason", run.error),
      facts([
        ["Run", h("code", run.run)],
        ...(run.work ? [["Work", run.work]] : []),
        ["Bursts", number(run.bursts)],
        ...Object.entries(run.inputs).map(([name, counts]) => [`Input ${name}`, tally(counts)]),
        ...Object.entries(run.outputs).map(([name, counts]) => [`Output ${name}`, tally(counts)]),
        ...run.warnings.map(({ code, message }) => ["Warning", `${message} [${code}]`]),
        ...run.rejections.map(({ reason }) => ["Rejected", reason]),
      ]),
    ),
  );
}
