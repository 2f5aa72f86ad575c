// Rates, from the totals that the server has reported while this page was open.

const KEPT = 60;
const SMOOTHING_SECONDS = 6;
let samples = [];

export const cardsOf = (map) => map.transactions.flatMap((transaction) => transaction.cards);

export function record({ clock, maps }) {
  if (samples.at(-1)?.clock === clock) return;
  const totals = new Map();
  for (const map of maps) {
    for (const card of cardsOf(map)) totals.set(keyOf(map, card), handled(card));
  }
  const last = samples.at(-1);
  const hasRestarted =
    last && (clock < last.clock || [...totals].some(([key, n]) => n < last.totals.get(key)));
  samples = [...(hasRestarted ? [] : samples.slice(1 - KEPT)), { clock, totals }];
}

const keyOf = (map, card) => JSON.stringify([map.name, card.name]);

/** A message that went back to its source is no progress, so a map that keeps failing shows none. */
export function handled({ side, consumed, totals }) {
  if (side === "output") return totals.written ?? 0;
  return consumed
    ? (totals.committed ?? 0) + (totals.filtered ?? 0) + (totals.rejected ?? 0)
    : (totals.read ?? 0);
}

/** Messages a second through these cards, at each sample, oldest first. */
export function rates(map, cards) {
  const keys = cards.map((card) => keyOf(map, card));
  const points = samples
    .filter(({ totals }) => keys.every((key) => totals.has(key)))
    .map(({ clock, totals }) => ({ clock, total: keys.reduce((sum, key) => sum + totals.get(key), 0) }));
  return points.slice(1).map((point, before) => {
    const from =
      points.slice(0, before).find(({ clock }) => point.clock - clock <= SMOOTHING_SECONDS) ?? points[before];
    return (point.total - from.total) / (point.clock - from.clock);
  });
}
