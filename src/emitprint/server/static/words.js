// Numbers and times as people read them.

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function ago(then, now) {
  if (then === null) return "never";
  const seconds = now - then;
  for (const [unit, size] of [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ]) {
    if (seconds >= size) return `${Math.floor(seconds / size)} ${unit} ago`;
  }
  return seconds < 2 ? "just now" : `${Math.floor(seconds)} s ago`;
}

/** The time of day, with the date unless that is today. */
export function clock(timestamp, withSeconds = true) {
  const moment = new Date(timestamp * 1000);
  const date = moment.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const second = withSeconds ? "2-digit" : undefined;
  return moment.toLocaleString("en-GB", { ...date, hour: "2-digit", minute: "2-digit", second });
}

export function hertz(value, unit) {
  const [prefix, scale] = [
    ["G", 1e9],
    ["M", 1e6],
    ["k", 1e3],
  ].find(([, size]) => value >= size) ?? ["", 1];
  return `${Number((value / scale).toPrecision(7))} ${prefix}${unit}`;
}
