/** A fixed amount of arithmetic. Spinning on a clock would count time spent waiting for a core. */
export function burn(steps: number): number {
  let state = 1;
  for (let step = 0; step < steps; step++)
    state = (Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) + step) | 0;
  return state;
}

/** How many steps take `ms` on this machine when nothing else runs. */
export function stepsFor(ms: number): number {
  const steps = 10_000_000;
  const timings = Array.from({ length: 10 }, () => {
    const startedMs = performance.now();
    burn(steps);
    return performance.now() - startedMs;
  });
  return Math.round((steps * ms) / Math.min(...timings));
}
