// Numbers and times, as text.

const formatter = (options) => (number) =>
  Number(number).toLocaleString("en", options).replace("-", "−");
const decimals = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });

export const whole = formatter(decimals(0));
export const decimal = formatter(decimals(2));
export const signed = formatter({ ...decimals(2), signDisplay: "exceptZero" });
export const brief = formatter({ maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const change = formatter({ style: "percent", ...decimals(1), signDisplay: "exceptZero" });
export const interval = (low, high) => `(${change(low)} to ${change(high)})`;

export const counted = (count, noun) => `${whole(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

export const duration = (seconds) =>
  seconds < 120
    ? `${whole(seconds)} s`
    : seconds < 7200
      ? `${whole(seconds / 60)} min`
      : `${whole(seconds / 3600)} h`;

export const day = (time) => new Date(time).toISOString().slice(0, 10);
export const clock = (time) => `${new Date(time).toISOString().slice(11, 16)} UTC`;
export const moment = (time) => (+new Date(time) ? `${day(time)} ${clock(time)}` : "undated");
