// Error queues. One whose peek has a cost is opened by a click, and by nothing else.

import { post, watch } from "./api.js";
import { h } from "./dom.js";
import {
  action,
  ask,
  callout,
  countOf,
  empty,
  facts,
  heading,
  link,
  loaded,
  showMore,
  table,
  time,
} from "./parts.js";
import { cardsOf } from "./rates.js";
import { counted, number, size } from "./words.js";

/** What each paid peek saw. */
const peeked = new Map();
addEventListener("hashchange", () => peeked.clear());

export function depthOf(map, card) {
  const isSilent = ({ data, error }) => data?.depth === null && !error;
  return watch("errors/depth", { map, card }, (entry) => (isSilent(entry) ? 300 : 5));
}

export const amount = ({ depth, is_exact }, say = number) =>
  (depth && !is_exact ? "about " : "") + say(depth);

export function drawErrors(maps, route) {
  return route.card ? drawQueue(route) : drawList(maps);
}

function drawList(maps) {
  const rows = maps.flatMap((map) =>
    cardsOf(map)
      .filter((card) => card.error_queue)
      .map((card) => {
        const href = link("errors", { map: map.name, card: card.name });
        const depth = depthOf(map.name, card.name);
        const name = [
          h("a", { href }, h("code", card.error_queue)),
          depth.error && h("pre.reason", depth.error),
        ];
        return [href, name, map.name, card.name, drawDepth(depth)];
      }),
  );
  return [
    heading("Error queues", "Messages that a map rejected. Counting them takes none from a queue."),
    rows.length
      ? h("div.panel", table(["Queue", "Map", "Input", "Messages#"], rows))
      : empty(
          "No map has an error queue",
          "Set ",
          h("code", "error_queue"),
          " on an input, and a bad message moves there while the rest go on.",
        ),
  ];
}

function drawDepth({ data, error }) {
  if (error) return "–";
  if (!data) return "…";
  return data.depth === null
    ? h("span.quiet", "not told by the server")
    : h(data.depth ? "strong.reason" : "span", amount(data));
}

function drawQueue(route) {
  const place = { map: route.map, card: route.card };
  const about = watch("errors", place, 5);
  const counting = about.data ? depthOf(route.map, route.card) : {};
  const depth = counting.error ? null : counting.data?.depth;
  const queue = { ...about.data, place, outage: counting.error };
  const held =
    depth == null ? "" : ` It holds ${amount(counting.data, (count) => counted(count, "message"))}.`;
  return [
    h("p.back", h("a", { href: link("errors") }, "Error queues")),
    heading(
      queue.address ?? "Error queue",
      `Where ${route.map} puts what it rejects from ${route.card}.${held}`,
      about.data &&
        depth !== 0 &&
        action("Redrive all…", () => redrive(queue, null), { id: `redrive ${queue.address}` }),
    ),
    loaded(about, () => (queue.cost === null ? drawFree(queue, route) : drawCostly(queue, route))),
  ];
}

function drawFree(queue, route) {
  return h(
    "div.messages",
    loaded(watch("errors/peek", { ...queue.place, count: countOf(route) }, 5, post), (seen) => [
      drawMessages(queue, seen),
      seen.more && showMore("errors", route, `syncpoint errors list ${queue.address}`),
    ]),
  );
}

function drawCostly(queue, route) {
  const count = countOf(route);
  const seen = peeked.get(queue.address);
  const peek = async () => {
    const answer = await post("errors/peek", { ...queue.place, count, accept_cost: true });
    peeked.set(queue.address, { ...answer, at: new Date().toISOString() });
  };
  const label = `Peek ${seen ? "again " : ""}at up to ${count}, using a delivery of each`;
  return h(
    "div.messages",
    queue.outage && callout("bad", h("p", queue.outage)),
    callout(
      "warn",
      h("p", h("strong", "Looking inside this queue has a cost.")),
      h("p", { id: "cost" }, queue.cost, " Messages behind those that are shown may be affected too."),
      h(
        "p",
        action(label, peek, { id: `peek ${queue.address}`, kind: "primary", "aria-describedby": "cost" }),
      ),
    ),
    seen && [
      h("p.quiet", "Peeked ", time(seen.at), ". This list does not refresh itself."),
      drawMessages(queue, seen),
      seen.more &&
        h(
          "p.more",
          "There may be more. To see them all, run ",
          h("code", `syncpoint errors list ${queue.address}`),
        ),
    ],
  );
}

function drawMessages(queue, { messages, warnings }) {
  return [
    warnings.map((warning) => callout("warn", h("p", warning))),
    messages.length
      ? h(
          "div.panel.list",
          messages.map((message) => drawMessage(queue, message)),
        )
      : empty(
          "This queue is empty",
          "A rejected message waits here, with its reason, until it is redriven or dropped.",
        ),
  ];
}

function drawMessage(queue, { ref, reason, failed_at, headers, body, size: bytes }) {
  return h(
    "details",
    { key: ref },
    h("summary.message", h("span.gist", reason || "No reason is given."), failed_at && time(failed_at)),
    h(
      "div.inside",
      h("h3", `Body, ${size(bytes)}`),
      body
        ? h("pre.body", { tabindex: 0 }, body)
        : h("p.quiet", body === null ? "A null body." : "An empty body."),
      facts(headers),
      queue.can_choose &&
        h(
          "p",
          action("Redrive this message…", () => redrive(queue, [ref]), { id: ref }),
        ),
    ),
  );
}

async function redrive(queue, messages) {
  const targets = queue.targets.map((address) => h("option", { value: address }, address));
  const answer = await ask(
    messages ? "Redrive this message?" : `Redrive all of ${queue.address}?`,
    "Redrive",
    h(
      "p",
      "A message is committed to its target before it leaves this queue, so a crash can repeat it but cannot lose it. One that fails again comes back here.",
    ),
    messages &&
      queue.cost &&
      callout("warn", h("p", `Finding it peeks at every message in the queue. ${queue.cost}`)),
    h(
      "label",
      "Send to",
      h("select", { name: "to" }, h("option", { value: "" }, "Where it came from"), targets),
    ),
  );
  if (!answer) return null;
  const { redriven } = await post("errors/redrive", { ...queue.place, messages, to: answer.to || null });
  const seen = peeked.get(queue.address);
  if (seen && messages && redriven)
    seen.messages.splice(
      seen.messages.findIndex(({ ref }) => ref === messages[0]),
      1,
    );
  else peeked.delete(queue.address);
  if (messages && !redriven)
    throw new Error(`That message was not found on ${queue.address}. Someone may have taken it.`);
  return `Redrove ${counted(redriven, "message")} from ${queue.address}.`;
}
