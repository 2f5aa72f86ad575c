// Numbers and times as people read them.

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const plain = (word) => word.replaceAll("_", " ");

export function rate(perSecond) {
  if (perSecond == null) return "–";
  return `${perSecond > 0 && perSecond < 10 ? perSecond.toFixed(1) : number(Math.round(perSecond))}/s`;
}

export function size(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  const [scale, unit] = [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
  ].find(([scale]) => bytes >= scale);
  return `${(bytes / scale).toFixed(1)} ${unit}`;
}

export function span(seconds) {
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [scale, unit] = units.find(([scale]) => seconds >= 2 * scale) ?? [1, "s"];
  return `${Math.floor(seconds / scale)} ${unit}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : span(seconds);
}

export function ago(moment) {
  const seconds = (Date.now() - new Date(moment)) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  return seconds > 0 ? `${span(seconds)} ago` : `in ${span(-seconds)}`;
}

// The Swedish form is the ISO one, in the browser's zone.
export const clock = (moment) => new Date(moment).toLocaleString("sv");
