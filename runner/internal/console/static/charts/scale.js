/** Returns evenly spaced round axis values from 0, the last of which is at least `max`. */
export function computeTicks(max) {
  const power = 10 ** Math.floor(Math.log10(max / 4));
  const step = power * [1, 2, 5, 10].find((factor) => max / (factor * power) <= 5);
  return Array.from({ length: Math.ceil(max / step) + 1 }, (_, i) => i * step);
}
